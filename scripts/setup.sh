# shellcheck shell=bash
# Sourced by scripts/dev and scripts/test. Each `ensure_` function says what is missing and
# installs it: uv; the Python environment in .venv; Postgres, nats-server and the programs named.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Debian keeps nats-server and pgbouncer in /usr/sbin, which is not on a user's PATH.
export PATH="$checkout/.tickwheel/bin:$PATH:/usr/sbin"

say() { printf '%s\n' "$*" >&2; }
fail() { say "Error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
    if [ "$(id -u)" = 0 ]; then
        "$@"
    elif have sudo; then
        sudo "$@"
    else
        fail "installing needs root, and there is no sudo. Install the above as root, then try again."
    fi
}

# Debian starts a server as soon as it is installed, and at every boot. Tickwheel runs its own
# private ones, so the services that this installation brings are kept off. Others are left alone.
apt_install() {
    local package services=""
    for package in "$@"; do
        case $package in
        postgresql | nats-server | pgbouncer)
            [ -e "/lib/systemd/system/$package.service" ] || services="$services $package" ;;
        esac
    done
    # shellcheck disable=SC2016
    as_root env DEBIAN_FRONTEND=noninteractive services="$services" bash -ec '
        policy=/usr/sbin/policy-rc.d
        if [ ! -e $policy ]; then
            trap "rm -f $policy" EXIT
            printf "#!/bin/sh\nexit 101\n" >$policy
            chmod 755 $policy
        fi
        apt-get update -qq || echo "Going on with the package lists that are here."
        apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "$@" >/dev/null
        for service in $services; do
            systemctl disable "$service" >/dev/null 2>&1 || true
        done
    ' apt_install "$@" >&2 ||
        fail "could not install $*. Debian 12, Ubuntu 24.04 and later have all the packages."
}

install_packages() {
    say "Missing: $*. Installing from the system's packages."
    if have apt-get; then
        apt_install "$@"
    elif have brew; then
        brew install "${@/#postgresql/postgresql@17}" >&2
    else
        fail "there is neither apt-get nor Homebrew here. Install $* yourself, then try again."
    fi
}

ensure_uv() {
    # Older ones know no dependency groups.
    uv pip install --help 2>/dev/null | grep -e --group >/dev/null && return
    if ! have uv && have brew; then
        install_packages uv
        return
    fi
    local tools="$checkout/.tickwheel"
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv ca-certificates
    say "Missing: uv. Installing it with pip into $tools."
    python3 -m venv --clear "$tools/uv"
    "$tools/uv/bin/pip" install -q uv
    mkdir -p "$tools/bin"
    ln -sf ../uv/bin/uv "$tools/bin/uv"
    hash -r
}

ensure_environment() {
    local python="$checkout/.venv/bin/python"
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        say "Missing: the Python environment. Making it in $checkout/.venv."
        rm -rf "$checkout/.venv"
        uv venv -q --python "${UV_PYTHON:->=3.11}" "$checkout/.venv"
    fi
    # A strict editable install links file by file, so it is repeated to pick up new files.
    (cd "$checkout" && uv pip install -q --python "$python" --constraints constraints.txt \
        --compile-bytecode --reinstall-package tickwheel -e . -C editable_mode=strict "$@")
    export VIRTUAL_ENV="$checkout/.venv" PATH="$checkout/.venv/bin:$PATH"
}

# Asks Tickwheel itself, which knows where to look and which versions will do.
finds() {
    python -c "from tickwheel.cli.embedded import binaries; binaries.find_$1()" 2>/dev/null
}

ensure_programs() {
    local program missing=()
    [ -n "${TICKWHEEL_POSTGRES_BIN:-}" ] || finds postgres || missing+=(postgresql)
    [ -n "${TICKWHEEL_NATS_SERVER:-}" ] || finds nats || missing+=(nats-server)
    for program in "$@"; do
        have "$program" || missing+=("$program")
    done
    [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}
