# Sourced by the other scripts. `set_up` installs what is missing, and says so.
# It is written for bash 3.2, which macOS has.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

say() { printf '==> %s\n' "$*" >&2; }

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

# Looks where `covey dev` does: Debian's nats-server is not on an ordinary user's PATH.
have() {
    (PATH=$PATH:/usr/sbin:/usr/local/sbin:/usr/local/bin:/opt/homebrew/bin && command -v "$1") >/dev/null
}

is_root() { [ "$(id -u)" = 0 ]; }

as_root() {
    if is_root; then "$@"; else sudo "$@"; fi
}

apt_install() {
    is_root || have sudo || fail "There is no sudo here. Run this as root, then try again:" \
        "  apt-get update && apt-get install $*"
    say "Installing with apt-get: $*"
    # One broken source fails the update, although the packages may well be there.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" ||
        fail "Could not install: $*" "Debian 12 and Ubuntu 24.04, and later ones, have all that Covey needs."
}

brew_install() {
    have brew || fail "Missing: $*. Install Homebrew (https://brew.sh), then try again."
    say "Installing with Homebrew: $*"
    brew install "$@"
}

# Debian starts a server as it installs it. Covey runs private ones, so those are not wanted.
disable_services() {
    if [ -d /run/systemd/system ]; then
        say "Turning off the system-wide services that came with: $*"
        as_root systemctl disable --quiet --now "$@" || true
    fi
}

ensure_servers() {
    local missing=()
    have redis-server || have valkey-server || missing+=(redis-server)
    have nats-server || missing+=(nats-server)
    if [ ${#missing[@]} = 0 ]; then
        return
    elif [ "$(uname)" = Darwin ]; then
        brew_install "${missing[@]/redis-server/redis}"
    elif have apt-get; then
        apt_install "${missing[@]}"
        disable_services "${missing[@]}"
    else
        fail "Missing: ${missing[*]}. Use your system's packages, or:" \
            "  conda install -c conda-forge ${missing[*]}"
    fi
}

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

find_python() {
    local name
    for name in python3 python3.{15..11}; do
        if is_new_enough "$name"; then
            python=$name
            return
        fi
    done
    return 1
}

# Sets $python.
ensure_python() {
    if ! find_python; then
        if [ "$(uname)" = Darwin ]; then
            brew_install python
        elif have apt-get && ! have python3; then
            apt_install python3 python3-venv
        fi
        hash -r
        find_python || fail "Covey needs Python 3.11 or later on the PATH. Get it from your system's" \
            "packages (python3.11 or later), from https://www.python.org, or with: uv python install"
    fi
    if ! "$python" -c 'import ensurepip' 2>/dev/null && have apt-get; then
        apt_install "$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')"
    fi
}

# An editable install names the checkout's path, so a moved checkout needs a new one.
install_inputs() {
    echo "$root"
    cat "$root/pyproject.toml" "$root/constraints.txt"
}

ensure_venv() {
    local stamp=$venv/installed-from
    if [ -f "$stamp" ] && [ "$(head -n 1 "$stamp")" != "$root" ] ||
        ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        ensure_python
        say "Creating a Python environment in $venv"
        "$python" -m venv --clear "$venv"
    fi
    if ! install_inputs | cmp -s - "$stamp"; then
        say "Installing Covey and its Python dependencies into $venv"
        (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --constraint constraints.txt --editable '.[dev]')
        install_inputs >"$stamp"
    fi
    # The type checker cannot follow an editable install, so it finds `covey` by this link.
    [ -L "$venv/source/covey" ] || { mkdir -p "$venv/source" && ln -s ../.. "$venv/source/covey"; }
    export PATH=$venv/bin:$PATH
}

set_up() {
    ensure_servers
    ensure_venv
}

# Whether pytest's arguments name paths, all in tests/unit. Those tests need no server.
only_unit_tests() {
    local argument named=false
    for argument in "$@"; do
        argument=${argument#"$root"/}
        case ${argument#./} in
        tests/unit | tests/unit/*) named=true ;;
        *) [ ! -e "${argument%%::*}" ] || return 1 ;;
        esac
    done
    $named
}
