# Sourced by the other scripts. `make_environment [extras]` installs eltkit in .venv, and puts that on PATH.
cd "$(dirname "$0")/.."

# Root runs it as it is; anyone else through sudo.
apt_install() {
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

make_environment() {
    if [ ! -x .venv/bin/pip ]; then
        for python in python3 python3.14 python3.13 python3.12 python3.11 ""; do
            [ -n "$python" ] || { echo "eltkit needs Python 3.11 or later." >&2; exit 1; }
            "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
        done
        # Debian ships venv apart from Python.
        "$python" -c 'import ensurepip' 2>/dev/null || apt_install "$python-venv"
        "$python" -m venv --clear .venv
    fi
    stamp=".venv/installed-${1:-core}"
    if ! cmp -s pyproject.toml "$stamp"; then
        echo "Installing eltkit into .venv ..."
        .venv/bin/pip install --quiet --editable ".${1:+[$1]}"
        cp pyproject.toml "$stamp"
    fi
    PATH="$PWD/.venv/bin:$PATH"
}
