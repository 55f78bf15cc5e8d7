# docs/operate/helm.md explains these values. values.schema.json refuses any other.

# The region's name. It is part of every NATS subject, so choose it before the first install.
region: local

# Other regions to join. A Job joins each one with this region, in both directions.
#   - name: west
#     url: https://covey.west.example.com
#     ca: "-----BEGIN CERTIFICATE-----..."  # Unless a public CA signed its API's certificate.
#     token: {existingSecret: west-admin, key: admin-token}
peers: []

# No image is published. Build one from Covey's Dockerfile, and push it to your registry.
image:
  repository: covey
  tag: ""  # By default, the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""
logLevel: info
podLabels: {}
podAnnotations: {}
priorityClassName: ""

# The chart generates each credential into its own Secret. To supply one yourself, name a Secret
# in `existingSecret`, and its entry in `key`.
credentials:
  adminToken: {existingSecret: "", key: admin-token}
  secretsKey: {existingSecret: "", key: secrets-key}
  clusterSeed: {existingSecret: "", key: cluster-seed}
  redisPassword: {existingSecret: "", key: redis-password}
  natsControlPassword: {existingSecret: "", key: nats-control-password}
  natsAgentPassword: {existingSecret: "", key: nats-agent-password}
  natsSubscriberPassword: {existingSecret: "", key: nats-subscriber-password}
  natsPeerPassword: {existingSecret: "", key: nats-peer-password}

# Each `existingSecret` here must have tls.crt and tls.key, except the one under `trust`.
tls:
  # The certificate authority (CA) that signs the certificates that the chart generates.
  ca: {existingSecret: ""}
  # `hosts` adds names or IP addresses to a generated certificate.
  api: {enabled: true, existingSecret: "", hosts: []}
  redis: {enabled: true, existingSecret: "", hosts: []}
  nats: {enabled: true, existingSecret: "", hosts: []}
  # Covey trusts that CA and the PEM certificates in `extra`. With `existingSecret`, it trusts
  # only the certificates under that Secret's `key`.
  trust: {extra: "", existingSecret: "", key: ca.crt}

api:
  replicas: 2
  service: {type: ClusterIP, port: 7700, ipFamilyPolicy: PreferDualStack, annotations: {}}
  env: []
  resources:
    requests: {cpu: 100m, memory: 192Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

controllers:
  # The number of copies of each controller. One leads, and the others stand by.
  replicas: 2
  lease: 6s
  nodeTimeout: 15s
  env: []
  resources:
    requests: {cpu: 25m, memory: 96Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Overrides any of the values above for one controller, such as `dispatcher: {replicas: 3}`.
  overrides: {}

# The network of Covey's tasks. Neither range may overlap the nodes', the pods' or the Services'.
network:
  taskRange: 10.200.0.0/14
  subnetPrefix: 24
  serviceRange: 10.204.0.0/16
  encryption: true
  # The UDP port on which nodes reach one another.
  port: 7710

# Runs Covey's agent on Kubernetes nodes. Each needs a Docker Engine, which runs the tasks.
agent:
  enabled: false
  # Without a Secret, a new agent asks the dispatcher for the cluster's first join token.
  joinToken: {existingSecret: "", key: join-token}
  dockerSocket: /var/run/docker.sock
  directory: /var/lib/covey
  # Privileged features that tasks may use: host-paths, host-network and privileged.
  # `privileged:team-a` allows one in that Covey namespace only.
  allow: []
  labels: {}
  # What tasks may reserve. The default is the whole machine, even if pods run there.
  capacity: {cpu: "", memory: "", disk: ""}
  # The network's back end: auto, mesh or engine. With engine the agent has fewer privileges, and
  # names lead only to tasks of the same node.
  network: auto
  # The MTU of the path between nodes, if it is less than that of their links.
  networkMtu: null
  # For nodes whose kernel has no WireGuard, and whose runtime denies pods /dev/net/tun.
  privilegedKeeper: false
  # The agent serves its metrics and probes at this port of the node's own address.
  metricsPort: 7702
  env: []
  resources:
    requests: {cpu: 50m, memory: 96Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

redis:
  # With a `url`, the chart installs no Redis. Put its password in credentials.redisPassword.
  external:
    url: ""
    username: ""
    # How many replicas must have a write before it is acknowledged. By default 1 with a
    # Sentinel URL, and otherwise 0.
    waitForReplicas: null
  image: {repository: redis, tag: 7.2-alpine, pullPolicy: IfNotPresent}
  storage: {size: 8Gi, className: ""}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

nats:
  # With `urls`, the chart installs no NATS. Put its users' passwords in credentials.nats*.
  external:
    urls: []
    # How many of its servers keep the event feed.
    feedReplicas: 1
  # The URLs at which other regions and machines outside Kubernetes reach NATS, such as
  # tls://nats.example.com:4222.
  publicUrls: []
  service: {type: ClusterIP, port: 4222, ipFamilyPolicy: PreferDualStack, annotations: {}}
  image: {repository: nats, tag: 2.10-alpine, pullPolicy: IfNotPresent}
  storage: {size: 2Gi, className: ""}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  # The certificate that clients see. By default, the API's.
  existingSecret: ""

# Only the API and the controllers can reach Redis. Each list below holds the NetworkPolicy peers
# that may reach another port. An empty list admits everybody.
networkPolicy:
  enabled: true
  apiFrom: []
  natsFrom: []
  metricsFrom: []

podDisruptionBudget:
  enabled: true

monitoring:
  serviceMonitor:
    enabled: false
    # A viewer's token, for the API's /metrics.
    token: {existingSecret: "", key: token}
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # Covey's Grafana dashboard, as a ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
