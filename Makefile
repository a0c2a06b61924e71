BUILT := $(or $(CARGO_TARGET_DIR),target)
BUGGY := tests/cases/converted-pixels-freed-after-image-upload.c
PREFIX ?= /usr/local
PYTHON_LINTERS := 'ruff==0.17.8 mypy==2.5.0 pytest==9.2.0'

.PHONY: demo test test-extended test-windows check-platforms lint bench bench-kernels install dist

# The library on a stream of frames, then the checker on a buggy C program, for which it must exit 1.
demo:
	@scripts/install-packages demo
	cargo build --release --example demosaic --bin clinch
	$(BUILT)/release/examples/demosaic
	$(CC) -g -O1 $(BUGGY) -lOpenCL -o $(BUILT)/buggy
	$(BUILT)/release/clinch check -- $(BUILT)/buggy; test $$? = 1

# No command here or below names a package: that would change the dependencies' features, and build them all again.
test:
	@scripts/install-packages test
	CLINCH_SCHEDULES=20 CLINCH_PROGRAMS=300 cargo test
	PIPELINE_TURNS=20000 scripts/test-c

# What takes long, or needs other drivers, compilers, allocators, languages or Wine.
test-extended:
	@scripts/install-packages test-extended
	scripts/with-driver --install
	cargo test --test faults -- --ignored
	cargo test --test wakeups --test random
	scripts/test-library
	cargo test --test surroundings
	CLINCH_NO_SNAPSHOTS=1 cargo test --test kernels -- --ignored
	CLINCH_NO_SNAPSHOTS=1 scripts/with-driver pocl7 cargo test --test cases --test kernels
	CLINCH_NO_SNAPSHOTS=1 scripts/with-driver intel cargo test --test cases --test kernels
	scripts/test-library-drivers
	scripts/test-c extended
	$(MAKE) test-windows check-platforms

test-windows:
	@scripts/install-packages test-windows
	scripts/test-windows

# These are only compiled.
check-platforms:
	scripts/cargo-for aarch64-apple-darwin,aarch64-unknown-linux-gnu check --package clinch-c

lint:
	@scripts/install-packages lint
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps
	scripts/lint-c
	scripts/with-python $(PYTHON_LINTERS) sh -c 'ruff check --no-cache && ruff format --no-cache --check && mypy --strict --cache-dir $(BUILT)/mypy packaging'

# For example: make bench ARGS="--json results.json launch upload"
bench:
	@scripts/install-packages bench
	cargo build --release --package clinch-bench --package clinch-cli
	$(BUILT)/release/clinch-bench $(ARGS)

bench-kernels:
	@scripts/install-packages bench-kernels
	cargo build --release --package clinch-bench --package clinch-cli
	scripts/with-python lightgbm==4.7.0 $(BUILT)/release/clinch-bench --kernels --rounds 3 $(ARGS)

install:
	scripts/install "$(DESTDIR)$(PREFIX)"

dist:
	@scripts/install-packages dist
	scripts/dist
