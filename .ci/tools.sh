# Sourced by .ci/run: the programs that only the tests need.

debian=(
    curl git
    iproute2 tcpdump # The tests cut real links, and read what crosses them.
    nftables iptables conntrack wireguard-tools wireguard-go dnsmasq-base # The mesh.
    gcc libc6-dev musl-tools # The network tests' program, with each C library.
    busybox-static docker-registry apache2-utils # Images, and a registry with passwords.
    python3 python3-venv python3-pip util-linux # The base of Covey's own image.
    prometheus redis-sentinel openssl postgresql nginx
    podman rootlesskit uidmap # Other kinds of Engine.
    chromium fonts-dejavu-core libseccomp2
)
conda_forge=(traefik=3.7 docker-compose=5 kubernetes-helm=4 kubernetes-server=1.34 kubernetes-client=1.34 etcd=3)

install_from_debian() {
    local package missing=()
    for package in "${debian[@]}"; do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] || apt_install "${missing[@]}"
}

# Into the directory $1.
install_from_conda_forge() {
    local conda
    conda=$(type -P micromamba || type -P mamba || type -P conda) ||
        fail "The tests need ${conda_forge[*]} from conda-forge. Install micromamba to fetch them."
    say "Installing from conda-forge: ${conda_forge[*]}"
    "$conda" create --yes --quiet --prefix "$1" --override-channels -c conda-forge "${conda_forge[@]}"
    export PATH=$1/bin:$PATH
}
