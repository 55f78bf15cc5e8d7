# One region on one machine: `docker compose up --build --detach --wait`. See docs/operate/compose.md.
name: covey

x-locked: &locked
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-server: &server
  <<: *locked
  restart: unless-stopped
  depends_on: &after-init
    init: {condition: service_completed_successfully}

x-covey: &covey
  image: &image ${COVEY_IMAGE:-covey:local}
  pull_policy: never # `init` builds or pulls it.

x-scripts: &scripts ./deploy/compose:/compose:ro

# When these change, Compose replaces the container, which then reads its new settings.
x-site: &site
  covey.site: ${COVEY_HOST:-127.0.0.1} ${COVEY_BIND:-127.0.0.1} ${COVEY_NATS_PORT:-4222}

x-check-timing: &check-timing
  interval: 10s
  timeout: 30s
  retries: 6
  start_period: 5m

x-controller: &controller
  <<: [*server, *covey]
  # Covey waits for Redis and NATS by itself. This order makes Compose stop those two last.
  depends_on: &after-servers
    <<: *after-init
    redis: {condition: service_started}
    nats: {condition: service_started}
  environment:
    COVEY_ENV_FILE: /etc/covey/controllers/covey.env
    COVEY_METRICS_LISTEN: 0.0.0.0:7701
    COVEY_NODE_TIMEOUT:
    COVEY_TASK_RANGE:
    COVEY_SUBNET_PREFIX:
    COVEY_SERVICE_RANGE:
    COVEY_NETWORK_ENCRYPTION:
    COVEY_NETWORK_PORT:
  volumes: [*scripts, "controllers-config:/etc/covey/controllers:ro"]
  healthcheck:
    <<: *check-timing
    test: [CMD, python3, -IS, /compose/ready.py, "7701"]

services:
  # Makes the credentials on the first start, and keeps them on every later one.
  init:
    <<: *locked
    image: *image
    build:
      context: .
      args:
        BASE_IMAGE: ${COVEY_BASE_IMAGE:-python:3.11-slim-bookworm}
        PIP_INDEX_URL:
        PIP_NO_INDEX:
    entrypoint: [/opt/covey/bin/python, /compose/prepare.py]
    user: "0"
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    environment:
      COVEY_REGION: ${COVEY_REGION:-local}
      COVEY_HOST: ${COVEY_HOST:-127.0.0.1}
      COVEY_BIND: ${COVEY_BIND:-127.0.0.1}
      COVEY_NATS_PORT: ${COVEY_NATS_PORT:-4222}
      COVEY_API_PORT: ${COVEY_API_PORT:-7700}
    volumes:
      - *scripts
      - ca:/etc/covey/ca
      - redis-config:/etc/covey/redis
      - nats-config:/etc/covey/nats
      - controllers-config:/etc/covey/controllers
      - api-config:/etc/covey/api
      - agent-config:/etc/covey/agent
      - subscriber-config:/etc/covey/subscriber
      - client-config:/etc/covey/client
      - prometheus-config:/etc/covey/prometheus
      - grafana-config:/etc/covey/grafana
      - nats-data:/data/nats

  redis:
    <<: *server
    image: ${COVEY_REDIS_IMAGE:-redis:7.4-alpine}
    command: [/etc/covey/redis/redis.conf]
    user: "999"
    volumes: ["redis-config:/etc/covey/redis:ro", "redis-data:/data"]
    stop_grace_period: 1m
    healthcheck:
      <<: *check-timing
      test: >-
        cd /etc/covey/redis && REDISCLI_AUTH=$$(sed -n 's/^requirepass //p' redis.conf)
        redis-cli --tls --cacert ca.crt ping | grep PONG

  nats:
    <<: *server
    image: ${COVEY_NATS_IMAGE:-nats:2.11-alpine}
    command: [--config, /etc/covey/compose.conf]
    user: "10001"
    working_dir: /data
    labels: *site
    ports: ["${COVEY_BIND:-127.0.0.1}:${COVEY_NATS_PORT:-4222}:4222"]
    volumes:
      - ./deploy/compose/nats.conf:/etc/covey/compose.conf:ro
      - nats-config:/etc/covey/nats:ro
      - nats-data:/data
    healthcheck:
      <<: *check-timing
      test: [CMD, wget, -qO-, "http://127.0.0.1:8222/healthz"]

  replicated-orchestrator: {<<: *controller, command: [controller, replicated-orchestrator]}
  global-orchestrator: {<<: *controller, command: [controller, global-orchestrator]}
  job-orchestrator: {<<: *controller, command: [controller, job-orchestrator]}
  cron: {<<: *controller, command: [controller, cron]}
  scheduler: {<<: *controller, command: [controller, scheduler]}
  allocator: {<<: *controller, command: [controller, allocator]}
  deployment-watcher: {<<: *controller, command: [controller, deployment-watcher]}
  status: {<<: *controller, command: [controller, status]}
  reaper: {<<: *controller, command: [controller, reaper]}
  relay: {<<: *controller, command: [controller, relay]}
  dispatcher:
    <<: *controller
    command: [controller, dispatcher]
    # It starts after the agent and stops before it, so that it does not mark the node down.
    depends_on: [agent]

  api:
    <<: [*server, *covey]
    command: [api]
    depends_on: *after-servers
    labels: *site
    environment:
      COVEY_ENV_FILE: /etc/covey/api/covey.env,/etc/covey/api/published.env
    ports: ["${COVEY_BIND:-127.0.0.1}:${COVEY_API_PORT:-7700}:7700"]
    volumes: [*scripts, "api-config:/etc/covey/api:ro"]
    healthcheck:
      <<: *check-timing
      test: [CMD, python3, -IS, /compose/ready.py, "7700", /etc/covey/api/ca.crt]

  # The agent's tasks are containers on this machine's Engine, outside the stack, and outlive it.
  agent:
    <<: [*server, *covey]
    command: [agent]
    depends_on:
      <<: *after-servers
      watchdog: {condition: service_started}
      keeper: {condition: service_started}
    labels: *site
    user: "0"
    cap_add:
      - CHOWN # These three are for tasks' files.
      - DAC_OVERRIDE
      - FOWNER
      - NET_BIND_SERVICE
      - NET_ADMIN # The rest are for the mesh: its links, routes and rules,
      - NET_RAW # pinging peers,
      - SYS_ADMIN # entering a task's network namespace,
      - SYS_PTRACE # opening that,
      - KILL # and signalling dnsmasq.
    # Docker's AppArmor profile forbids writing sysctls.
    security_opt: ["no-new-privileges:true", "apparmor:unconfined"]
    network_mode: host
    pid: ${COVEY_AGENT_PID-host}
    init: true # For an agent with process ids of its own.
    environment:
      COVEY_ENV_FILE: /etc/covey/agent/covey.env,/etc/covey/agent/published.env
      COVEY_AGENT_DIR: &agent-dir ${COVEY_AGENT_DIR:-/var/lib/covey}
      COVEY_DOCKER_SOCKET: /var/run/docker.sock
      COVEY_METRICS_LISTEN: 127.0.0.1:${COVEY_AGENT_PORT:-7701}
      COVEY_JOIN_TOKEN:
      COVEY_NODE_NAME:
      COVEY_NODE_ADDRESS:
      COVEY_NODE_LABELS:
      COVEY_ALLOW:
      COVEY_NETWORK:
      COVEY_NETWORK_MTU:
      XTABLES_LOCKFILE: /proc/1/root/run/xtables.lock # The lock that the Engine's iptables takes.
    volumes:
      - *scripts
      - agent-config:/etc/covey/agent:ro
      - &engine ${COVEY_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      # The path must be the same inside and outside, because the agent passes it to the Engine.
      - &node {type: bind, source: *agent-dir, target: *agent-dir, bind: {create_host_path: true}}
      - &run
        type: bind
        source: &run-dir ${COVEY_AGENT_DIR:-/var/lib/covey}/run
        target: /run/covey
        bind: {create_host_path: true}
      - {<<: *run, target: /run/wireguard}
    healthcheck:
      <<: *check-timing
      test: [CMD, python3, -IS, /compose/ready.py, "${COVEY_AGENT_PORT:-7701}"]

  # Stops `fence` tasks on time while the agent's container is down.
  watchdog:
    <<: [*server, *covey]
    entrypoint: [/opt/covey/bin/python, -m, covey.agent.standing_watchdog]
    command: [*agent-dir, /var/run/docker.sock]
    user: "0"
    cap_add: [DAC_OVERRIDE]
    network_mode: none
    volumes: [*engine, *node]
    stop_grace_period: 1s # It need not wait for leases: the dispatcher stops too, so no task is replaced.

  # Has dnsmasq and wireguard-go run in a container outside the stack, which like the tasks outlives it.
  keeper:
    <<: [*server, *covey]
    entrypoint: [/opt/covey/bin/python, /compose/start_keeper.py]
    command: [*image, *run-dir, /var/run/docker.sock]
    user: "0"
    cap_add: [DAC_OVERRIDE]
    network_mode: none
    volumes: [*scripts, *engine, *run]

  # Gives Prometheus a token that can only read, unless it has one that works.
  prometheus-token:
    <<: [*locked, *covey]
    entrypoint: [/opt/covey/bin/python, /compose/prometheus_token.py]
    depends_on: [api]
    volumes:
      - *scripts
      - client-config:/etc/covey/client:ro
      - prometheus-config:/etc/covey/prometheus

  prometheus:
    <<: *server
    image: ${COVEY_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    group_add: ["10001"]
    depends_on:
      prometheus-token: {condition: service_completed_successfully}
    ports: ["127.0.0.1:${COVEY_PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./charts/covey/files/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus-config:/etc/covey/prometheus:ro
      - prometheus-data:/prometheus
    healthcheck:
      <<: *check-timing
      test: [CMD, wget, -qO-, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *server
    profiles: [grafana]
    image: ${COVEY_GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    read_only: false
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /etc/covey/grafana/password
    ports: ["127.0.0.1:${COVEY_GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/compose/grafana/datasources.yml:/etc/grafana/provisioning/datasources/covey.yml:ro
      - ./deploy/compose/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/covey.yml:ro
      - ./charts/covey/files/dashboard.json:/etc/grafana/dashboards/covey.json:ro
      - grafana-config:/etc/covey/grafana:ro
      - grafana-data:/var/lib/grafana
    healthcheck:
      <<: *check-timing
      test: [CMD, wget, -qO-, "http://127.0.0.1:3000/api/health"]

  # `docker compose run --rm covey status`
  covey:
    <<: [*locked, *covey]
    profiles: [tools]
    logging: {driver: none} # Its output includes tokens and backups.
    environment:
      COVEY_CONFIG: /etc/covey/client/client.yaml
    tmpfs: [/tmp]
    volumes: ["client-config:/etc/covey/client:ro"]

  # `docker compose run --rm show token`, or link, ca or grafana-password
  show:
    <<: [*locked, *covey]
    profiles: [tools]
    logging: {driver: none}
    entrypoint: [/bin/sh, /compose/show.sh]
    network_mode: none
    volumes: [*scripts, "client-config:/etc/covey/client:ro"]

volumes:
  ca:
  redis-config:
  nats-config:
  controllers-config:
  api-config:
  agent-config:
  subscriber-config:
  client-config:
  prometheus-config:
  grafana-config:
  redis-data:
  nats-data:
  prometheus-data:
  grafana-data:
