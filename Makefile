BUILT := $(or $(CARGO_TARGET_DIR),target)
BUGGY := tests/cases/converted-pixels-freed-after-image-upload.c

.PHONY: demo test test-extended lint bench dist

# The library on a stream of frames, then the checker on a buggy C program, for which it must exit 1.
demo:
	@scripts/install-packages demo
	cargo build --release --example demosaic --bin clinch
	$(BUILT)/release/examples/demosaic
	$(CC) -g -O1 $(BUGGY) -lOpenCL -o $(BUILT)/buggy
	$(BUILT)/release/clinch check -- $(BUILT)/buggy; test $$? = 1

test:
	@scripts/install-packages test
	cargo test
	scripts/test-library

# The tool among other allocators, sanitizers and languages, and everything on two more drivers.
test-extended:
	@scripts/install-packages test-extended
	scripts/with-driver --install
	cargo test --package clinch-cli --test surroundings
	CLINCH_NO_SNAPSHOTS=1 scripts/with-driver pocl7 cargo test --package clinch-cli --test cases
	CLINCH_NO_SNAPSHOTS=1 scripts/with-driver intel cargo test --package clinch-cli --test cases
	scripts/test-library-drivers

lint:
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps

# For example: make bench ARGS="--json results.json launch upload"
bench:
	@scripts/install-packages bench
	cargo build --release --package clinch-bench --package clinch-cli
	$(BUILT)/release/clinch-bench $(ARGS)

dist:
	scripts/dist
