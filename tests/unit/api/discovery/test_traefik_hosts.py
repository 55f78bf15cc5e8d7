from covey.api.discovery.traefik.isolation import hosts_of


def test_a_rule_is_limited_only_if_every_branch_names_a_host():
    for rule, hosts in {
        "Host(`A.example.`)": {"a.example"},
        'PathPrefix(`/a||b`) && (Host("a") || Host(`b`))': {"a", "b"},
        "Host(`a`) && !Path(`/x`)": {"a"},
        "HostSNI(`a`)": {"a"},
        "Host(`a`) || Path(`/`)": None,
        "Host(`a`) && Path(`/x`) || Path(`/`)": None,
        "!Host(`a`)": None,
        "Host(`*.example`)": None,
        "HostSNI(`*`)": None,
        "HostRegexp(`a`)": None,
        "Host(`a`, `b`)": None,
        'Path(`Host("a")`)': None,
        "Path(`/`) // && Host(`a`)": None,
        "(Host(`a`)": None,
        "Host(`a`) Host(`b`)": None,
        "(" * 5000: None,
        "": None,
    }.items():
        assert hosts_of(rule) == hosts, rule
