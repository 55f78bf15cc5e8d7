# docs/operate/helm.md explains these. values.schema.json refuses any other.

# The region's name. It is part of every NATS subject, so choose it before the first install.
region: local

# Other regions. A Job joins each, in both directions.
#   - name: west
#     url: https://covey.west.example.com
#     ca: "-----BEGIN CERTIFICATE-----..."  # If its API's authority is not a public one.
#     token: {existingSecret: west-admin, key: admin-token}
peers: []

# Built from Covey's Dockerfile, and pushed to a registry of yours.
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

# Each is generated into a Secret of its own, unless `existingSecret` names one that has `key`.
credentials:
  adminToken: {existingSecret: "", key: admin-token}
  secretsKey: {existingSecret: "", key: secrets-key}
  clusterSeed: {existingSecret: "", key: cluster-seed}
  redisPassword: {existingSecret: "", key: redis-password}
  natsControlPassword: {existingSecret: "", key: nats-control-password}
  natsAgentPassword: {existingSecret: "", key: nats-agent-password}
  natsSubscriberPassword: {existingSecret: "", key: nats-subscriber-password}
  natsPeerPassword: {existingSecret: "", key: nats-peer-password}

# Each `existingSecret` but the last has tls.crt and tls.key.
tls:
  # Signs the certificates that the chart generates.
  ca: {existingSecret: ""}
  # `hosts` adds names or IP addresses to a generated certificate.
  api: {enabled: true, existingSecret: "", hosts: []}
  redis: {enabled: true, existingSecret: "", hosts: []}
  nats: {enabled: true, existingSecret: "", hosts: []}
  # Whom Covey trusts: the CA and `extra` (PEM), or else just this Secret's `key`.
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
  # Of each controller. One leads, and the others stand by.
  replicas: 2
  lease: 6s
  nodeTimeout: 15s
  env: []
  resources:
    requests: {cpu: 25m, memory: 96Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Any of the above for one controller, such as `dispatcher: {replicas: 3}`.
  overrides: {}

# Makes Kubernetes nodes into Covey nodes. Each needs a Docker Engine, which runs the tasks.
agent:
  enabled: false
  # Without a Secret, a new agent asks the dispatcher for the cluster's first token.
  joinToken: {existingSecret: "", key: join-token}
  dockerSocket: /var/run/docker.sock
  directory: /var/lib/covey
  # Any of host-paths, host-network and privileged. `privileged:team-a` is for that namespace only.
  allow: []
  labels: {}
  # What tasks may reserve. By default the whole machine, whatever Kubernetes runs there.
  capacity: {cpu: "", memory: "", disk: ""}
  # On the node's own address.
  metricsPort: 7702
  env: []
  resources:
    requests: {cpu: 50m, memory: 96Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

redis:
  # With a `url`, no Redis is installed. Its password is credentials.redisPassword.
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
  # With `urls`, no NATS is installed. Its users' passwords are credentials.nats*.
  external:
    urls: []
    # How many of its servers keep the event feed.
    feedReplicas: 1
  # Where machines outside Kubernetes and other regions reach it, such as tls://nats.example.com:4222.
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

# Redis admits only the API and the controllers. Each list holds NetworkPolicy peers, and an empty
# one admits everybody.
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
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
