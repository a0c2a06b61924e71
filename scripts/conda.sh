# shellcheck shell=sh
# For the scripts that install packages from conda-forge, into $CLINCH_DRIVERS.
drivers=${CLINCH_DRIVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/clinch-drivers}

# Installs the conda-forge package $2 into the folder named $1, unless an earlier call has.
install() {
    [ ! -e "$drivers/$1/installed" ] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "Installing $2 needs micromamba on the path: see https://mamba.readthedocs.io" >&2
        exit 1
    fi
    echo "Installing $2 into $drivers/$1" >&2
    micromamba create --yes --quiet --prefix "$drivers/$1" --override-channels --channel conda-forge "$2" >&2
    touch "$drivers/$1/installed"
}
