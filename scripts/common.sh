# Sourced by every script: where things are, and how to find NVIDIA's headers.
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/vrampool
venv=$cache/venv
wheel_include=nvidia/cu13/include
export PYTHONDONTWRITEBYTECODE=1

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# A script's help is the comment at its top.
show_help() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" | grep -v '^shellcheck'
}

# For an argument that the script's own parsing has no case for.
help_or_refuse() {
    if [[ $1 == -h || $1 == --help ]]; then
        show_help
        exit 0
    fi
    say "unknown argument: $1"
    show_help >&2
    exit 2
}

# Prints the include folder of an installed CUDA Toolkit of 13.0 or newer, if there is one.
toolkit_include() {
    local prefixes=("${CUDA_HOME:-${CUDA_PATH:-}}") prefix version
    if [[ -z ${prefixes[0]} ]]; then
        prefixes=(/usr/local/cuda /opt/cuda /usr)
        if have nvcc; then
            prefixes=("$(dirname "$(dirname "$(command -v nvcc)")")" "${prefixes[@]}")
        fi
    fi
    for prefix in "${prefixes[@]}"; do
        [[ -r $prefix/include/cuda.h ]] || continue
        version=$(sed -n 's/^#define CUDA_VERSION \([0-9]*\).*/\1/p' "$prefix/include/cuda.h")
        if ((${version:-0} >= 13000)); then
            echo "$prefix/include"
            return
        fi
    done
}

# Prints the folder for a header: the toolkit's, or else the one that scripts/setup fills.
header_folder() {
    local toolkit
    toolkit=$(toolkit_include)
    if [[ -n $toolkit && -r $toolkit/$1 ]]; then
        echo "$toolkit"
    else
        echo "$cache/${1%.h}-headers/$wheel_include"
    fi
}

# Prints the folder of a variant of scripts/build.
build_folder() {
    if [[ $1 == default ]]; then
        echo "$root/build"
    else
        echo "$root/build-$1"
    fi
}

python_tool() {
    "$venv/bin/python" -m "$@"
}
