"""Values that several tests use."""

PEM = "-----BEGIN CERTIFICATE-----\nd2VzdA==\n-----END CERTIFICATE-----\n"
MONITORING = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
OFFICE = {"ipBlock": {"cidr": "192.0.2.0/24"}}

EVERYTHING = {
    "region": "east",
    "peers": [
        {"name": "west", "ca": PEM, "url": "https://west.test", "token": {"existingSecret": "west"}}
    ],
    "imagePullSecrets": [{"name": "registry"}],
    "podLabels": {"team": "platform"},
    "podAnnotations": {"note": "true"},
    "priorityClassName": "high",
    "api": {"env": [{"name": "TZ", "value": "UTC"}], "nodeSelector": {"pool": "control"}},
    "controllers": {"overrides": {"dispatcher": {"replicas": 3}, "reaper": {"replicas": 1}}},
    "agent": {
        "enabled": True,
        "allow": ["host-paths"],
        "labels": {"disk": "ssd"},
        "tolerations": [{"operator": "Exists"}],
    },
    "redis": {"storage": {"className": "fast"}},
    "nats": {"publicUrls": ["tls://nats.east.test:4222"], "service": {"type": "LoadBalancer"}},
    "ingress": {"enabled": True, "host": "covey.east.test", "className": "nginx"},
    "networkPolicy": {"apiFrom": [OFFICE], "natsFrom": [OFFICE], "metricsFrom": [MONITORING]},
    "monitoring": {
        "serviceMonitor": {
            "enabled": True,
            "token": {"existingSecret": "viewer"},
            "labels": {"release": "prometheus"},
        },
        "prometheusRule": {"enabled": True, "labels": {"release": "prometheus"}},
        "dashboard": {"enabled": True},
    },
}

_PASSWORDS = ("redisPassword", "natsControlPassword", "natsAgentPassword")

EXTERNAL = {
    "redis": {"external": {"url": "rediss+sentinel://a:26379,b:26379/covey", "waitForReplicas": 1}},
    "nats": {"external": {"urls": ["tls://a:4222", "tls://b:4222"], "feedReplicas": 3}},
    "credentials": {name: {"existingSecret": "own"} for name in _PASSWORDS},
}
