# shellcheck shell=bash
# Sourced by the scripts beside it. Each `ensure_` function says what is missing and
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

use_environment() {
    if ! "$1/bin/python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
        say "Missing: the Python environment. Making it in $1."
        rm -rf "$1"
        uv venv -q --python "${UV_PYTHON:->=3.11}" "$1"
    fi
    export VIRTUAL_ENV="$1" PATH="$1/bin:$PATH"
}

# A strict editable install links file by file, so it is repeated to pick up new files.
install_tickwheel() {
    (cd "$checkout" && uv pip install -q --python "$VIRTUAL_ENV/bin/python" \
        --compile-bytecode --reinstall-package tickwheel -e . -C editable_mode=strict "$@")
}

ensure_environment() {
    use_environment "$checkout/.venv"
    install_tickwheel --constraints constraints.txt "$@"
}

# The floors are resolved alone, so that a test tool which wants more fails and cannot lift one.
ensure_environment_at_floors() {
    use_environment "$checkout/.tickwheel/floors"
    uv pip compile -q "$checkout/pyproject.toml" --all-extras --resolution lowest-direct \
        --python "$VIRTUAL_ENV/bin/python" >"$VIRTUAL_ENV/floors.txt"
    install_tickwheel --constraints .tickwheel/floors/floors.txt "$@"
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

# Unpacks the nats-server of Debian's `testing` suite as $current_nats, and renews it each week.
# apt gets lists and sources of its own, so this needs no root and installs nothing.
current_nats="$checkout/.tickwheel/current-nats/nats-server"
debian_keys=/usr/share/keyrings/debian-archive-keyring.gpg

# The mirror that this machine takes Debian from. Other systems have none.
debian_mirror() {
    have apt-get || return 0
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p
}

ensure_current_nats() {
    [ -z "$(find "$current_nats" -mtime -7 2>/dev/null)" ] || return 0
    say "Missing or a week old: a current nats-server. Unpacking Debian's as $current_nats."
    mkdir -p "$(dirname "$current_nats")"
    (
        apt=$(mktemp -d) && cd "$apt" || exit
        trap 'rm -rf "$apt"' EXIT
        mkdir -p lists/partial cache none
        echo "deb [signed-by=$debian_keys] $(debian_mirror) testing main" >sources.list
        # The machine's settings are kept for their proxy, but not the hooks that act on its lists.
        apt-config dump | grep '^Acquire::' | grep -v '^Acquire::IndexTargets' >apt.conf
        cat >>apt.conf <<END
Dir::Etc::Main "/dev/null";
Dir::Etc::Parts "$apt/none";
Dir::Etc::SourceList "$apt/sources.list";
Dir::Etc::SourceParts "$apt/none";
Dir::State::Lists "$apt/lists";
Dir::Cache "$apt/cache";
Acquire::Languages "none";
END
        # Root's apt downloads as a user of its own.
        [ "$(id -u)" != 0 ] || chown _apt .
        export APT_CONFIG="$apt/apt.conf"
        apt-get update -qq --error-on=any && apt-get download -qq nats-server/testing &&
            dpkg-deb -x nats-server_*.deb package &&
            install package/usr/*bin/nats-server "$current_nats"
    ) >&2
}
