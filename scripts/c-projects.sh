# shellcheck shell=sh
# For the scripts that build the C and C++ projects as a user would: outside the checkout, against an installed prefix.
# Source it in the repository's root. It gives a folder $scratch, which is removed at the end.

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/prefix
cp -R crates/clinch-c/examples crates/clinch-c/tests "$scratch"

# Each block of C or C++ in the documentation is a whole program.
awk -v folder="$scratch/tests" '
    /^```/ { file = "" }
    file { print > file }
    /^```(c|cpp)$/ { file = folder "/doc-" ++count "." substr($0, 4) }' docs/c.md README.md

# build PROJECT NAME FLAGS [OPTION...] builds examples or tests in $scratch/NAME, with more options for CMake.
build() {
    project=$1 name=$2 flags="-Wall -Wextra -Wpedantic -Werror $3"
    shift 3
    echo "== building $name"
    cmake -S "$scratch/$project" -B "$scratch/$name" --log-level=WARNING -DCMAKE_PREFIX_PATH="$prefix" \
        -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags" "$@" >/dev/null
    cmake --build "$scratch/$name" --parallel 2 >/dev/null
}

# run NAME [OPTION...] runs that build's tests, with more options for CTest.
only_driver=
run() {
    name=$1
    shift
    ${only_driver:+scripts/with-driver "$only_driver"} \
        ctest --test-dir "$scratch/$name" --output-on-failure --no-tests=error --parallel 2 --timeout 900 "$@"
}

# run_on DRIVER NAME does so with one driver of scripts/with-driver, and no other.
run_on() (
    unset CLINCH_DEVICE
    only_driver=$1
    run "$2"
)
