# Any base with Python 3.11 or later, pip 22.3 or later, and a shell.
# The default is Debian 12. Debian 13's nft 1.1 makes sets that crash a node's own nft 1.0.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
# For a mirror, give PIP_INDEX_URL. With no network, fill wheels/ and give PIP_NO_INDEX=1.
ARG PIP_INDEX_URL PIP_NO_INDEX
COPY . /src
RUN python3 -m venv --without-pip /opt/covey \
    && mkdir -p /src/wheels \
    && python3 -m pip --python /opt/covey/bin/python install --no-cache-dir \
        --disable-pip-version-check --find-links /src/wheels --constraint /src/constraints.txt /src

FROM ${BASE_IMAGE}
# The mesh's programs. With no network or no apt, the base must have them: an agent that lacks one
# names it, and uses the Engine's own networks.
ARG PIP_NO_INDEX
RUN if [ -z "$PIP_NO_INDEX" ] && command -v apt-get; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
            conntrack dnsmasq-base iproute2 iptables nftables wireguard-go wireguard-tools \
        && rm -rf /var/lib/apt/lists/*; \
    fi
COPY --from=build /opt/covey /opt/covey
# pip has compiled the packages, but the base ships its standard library without bytecode, and a
# read-only root cannot cache any. The imports compile the part that Covey uses.
RUN /opt/covey/bin/python -c "import covey.agent.main, covey.api.main, covey.cli.main, covey.controllers.main" \
    && ln -s /opt/covey/bin/covey /usr/local/bin/covey \
    && echo "covey:x:10001:10001::/home/covey:/bin/sh" >> /etc/passwd \
    && echo "covey:x:10001:" >> /etc/group \
    && mkdir -p /home/covey /etc/covey /var/lib/covey \
    && chown 10001:10001 /home/covey /etc/covey /var/lib/covey
USER 10001:10001
ENTRYPOINT ["covey"]
