"""The loader and Compose's own `config` command read the same files in the same way."""

import json
import os
import subprocess

import pytest

from tests.support.compose_files import OVERRIDE, load_files
from tests.support.docker.compose import find_compose

VARIABLES = {"SET": "value", "EMPTY": "", "PORT": "8080"}

SHORT_FORMS = r"""
    version: "3.9"
    services:
      web:
        build: ./web
        command: serve --title "a \"b\"" 'c\d' '' e\ f `g h`
        entrypoint: ""
        ports:
          - 80
          - 2222:22
          - "${PORT}:81/udp"
          - 9000-9001:8000-8001
          - 7000-7005:70
          - "[::1]:53:53"
          - ::1:54:54
          - 127.0.0.1::55
          - {target: "56", published: 57, mode: host}
        volumes:
          - data:/data:ro,nocopy
          - ./site/:/site/:z
          - ../up:/up:cached
          - ~/home:/home
          - /etc/hosts:/hosts:ro,rslave
          - {type: bind, source: plain, target: /plain, bind: {create_host_path: "false"}}
          - {type: tmpfs, target: /scratch, tmpfs: {size: 1.5m, mode: 01777}}
        secrets: [key, {source: key, target: other, mode: 0440, uid: "70"}]
        configs: [settings]
        devices: [/dev/a, "/dev/b:/dev/c:r"]
        extra_hosts: ["b:10.0.0.1", "a=[::1]", "c:::2"]
        ulimits: {nproc: "10", nofile: {soft: 1, hard: 2}}
        sysctls: [net.core.somaxconn=1]
        labels: [a=b=c, bare]
        tmpfs: /run
        dns: 10.0.0.2
        links: ["db:database"]
        volumes_from: ["helper:ro"]
        networks: [front, old]
        healthcheck: {test: curl -f web || exit 1, interval: 90s, timeout: 1500ms, retries: "0"}
        stop_grace_period: 1h
        restart: no
        init: "false"
        privileged: false
        shm_size: 1GB
        pull_policy: if_not_present
      helper:
        image: helper
        network_mode: service:db
        gpus: all
      db:
        image: db
        scale: 2
        deploy:
          labels: {a: }
          resources: {limits: {cpus: "0.25", memory: 50M}}
          update_config: {parallelism: 0, delay: 0s, order: start-first}
          restart_policy: {max_attempts: 0, window: 120s}
    networks: {front: , old: {external: {name: legacy}}}
    volumes: {data: }
    secrets: {key: {file: ./key}}
    configs: {settings: {content: "port=${PORT} $$HOME"}}
"""

INTERPOLATION = """
    x-base: &base {image: "base:${TAG:-latest}", environment: {FROM_BASE: lost}}
    x-more: &more {image: other, user: someone}
    services:
      web:
        <<: [*base, *more]
        environment:
          DEFAULTS: ${SET:-a} ${EMPTY:-b} ${EMPTY-c} ${UNSET-d}
          ALTERNATIVES: ${SET:+a} ${EMPTY:+b} ${EMPTY+c} ${UNSET+d}
          REQUIRED: ${SET:?must-be set} ${EMPTY?fine}
          NESTED: ${UNSET:-${EMPTY:-${SET}}/x}y ${SET:-${UNSET:?unused}}
          BRACES: '${UNSET:-{"a": {"b": 1} } } ${UNSET:-a}b}'
          DOLLARS: $$SET $$$SET $ $1 5$
          PROJECT: $COMPOSE_PROJECT_NAME
          FROM_FILE: $DOT
          $SET: keys stay
          SET:
          UNSET:
"""

ENV_FILE = (
    "# A comment\n"
    "export PLAIN=one two # gone\n"
    'DOUBLE = "a\\n\\"b\\" \\$SET $SET \\q" # gone\n'
    "SINGLE='$SET \\n it\\'s # stays'\n"
    "COLON: a#b\n"
    'LINES="one\ntwo"\n'
    "EARLIER=${PLAIN}/$OWN\n"
    "BEATEN=file\n"
    "SET\nUNSET\nNOTHING=\n"
)

CASES = {
    "short forms": {"compose.yaml": SHORT_FORMS},
    "interpolation": {"compose.yaml": INTERPOLATION, ".env": "DOT=${SET}!\nSET=beaten\n"},
    "env files": {
        "compose.yaml": """
            services:
              web:
                image: web
                env_file: [a.env, {path: raw.env, format: raw}, {path: no.env, required: false}]
                environment: [BEATEN=, OWN=own]
                label_file: labels.txt
                labels: {b: own}
        """,
        "a.env": ENV_FILE,
        "raw.env": '# A comment\nRAW="$SET" # stays\n',
        "labels.txt": "a=1\nb=2\n",
    },
    "an override": {
        "compose.yaml": """
            services:
              web:
                image: web
                build: {context: ./web, args: [A=1, SET, UNSET]}
                command: [a, b]
                entrypoint: [start]
                environment: [A=1, B=2]
                labels: {a: "1", b: "2"}
                ports: ["80:80", "81:81"]
                expose: [1]
                dns: [10.0.0.1]
                volumes: ["./a:/a", "./b:/b"]
                cap_add: [A, B]
                read_only: true
                healthcheck: {test: [CMD, a], retries: 3}
                logging: {driver: a, options: {a: "1"}}
                depends_on: {db: {condition: service_healthy, required: false}}
                networks: {default: {aliases: [a]}}
                deploy: {replicas: 3, placement: {constraints: [a==b]}}
              db: {image: db}
              gone: {image: gone}
        """,
        OVERRIDE: """
            services:
              web:
                build: {target: last}
                command: c
                entrypoint:
                environment: {B: "3", C: "4"}
                labels: {a: !reset null}
                ports: ["80:80", "82:81", "81:81/udp"]
                expose: !reset []
                dns: !override [10.0.0.2]
                volumes: ["/c:/a:ro"]
                cap_add: [B, C]
                read_only: false
                healthcheck: {test: [CMD, b]}
                logging: {driver: b}
                depends_on: {db: {condition: service_started}}
                networks: [default]
                deploy: {replicas: 0, placement: {constraints: [c==d]}}
              gone: !reset null
        """,
    },
    "extends": {
        "compose.yaml": """
            services:
              worker:
                extends: web
                ports: !reset []
                environment: {ROLE: worker}
              web:
                extends: {file: common/services.yaml, service: app}
                ports: ["81:81"]
                volumes: ["./own:/own"]
        """,
        "common/services.yaml": """
            services:
              app:
                extends: {file: deeper/base.yaml, service: base}
                build: .
                ports: ["80:80"]
                env_file: app.env
        """,
        "common/app.env": "ROLE=app\nOTHER=1\n",
        "common/deeper/base.yaml": "services: {base: {user: $SET, volumes: ['./data:/data']}}",
    },
    "include": {
        "compose.yaml": """
            include:
              - db/compose.yaml
              - path: [parts/cache.yaml, parts/more.yaml]
                project_directory: cache
                env_file: cache.env
            services:
              web: {image: web, depends_on: [db, cache]}
              db: {user: changed}
              copy: {extends: cache}
        """,
        "db/compose.yaml": """
            include: [../shared.yaml]
            services:
              db: {build: {target: db}, environment: [TAG, B=$SET], volumes: ["./init:/init"]}
        """,
        "db/.env": "TAG=16\nSET=beaten\n",
        "parts/cache.yaml": """
            include: [../shared.yaml]
            services: {cache: {image: "cache:$TAG", volumes: ["./conf:/conf"]}}
        """,
        "parts/more.yaml": "services: {cache: {user: more}}",
        "cache/empty": "",
        "cache.env": "TAG=7\n",
        "shared.yaml": "services: {shared: {image: shared, group_add: [a]}}",
    },
    "profiles": {
        "compose.yaml": """
            services:
              web: {image: web, depends_on: {tools: {condition: service_started, required: false}}}
              debug: {image: debug, profiles: [debug, other]}
              tools: {image: tools, profiles: [tools], env_file: missing.env}
              usual: {image: usual, profiles: [""]}
        """,
        ".env": "COMPOSE_PROFILES=test, debug\n",
    },
    "the empty profile": {"compose.yaml": "services: {db: {image: db, profiles: ['', other]}}"},
}


def as_compose_prints(data):
    """Without extensions, and with the names that Compose makes up."""
    for section in ("networks", "volumes", "secrets", "configs"):
        for key, resource in data.get(section, {}).items():
            resource.setdefault("name", f"shop_{key}")
    return without_extensions(json.dumps(data))


def without_extensions(text):
    return json.loads(text, object_pairs_hook=lambda p: {k: v for k, v in p if k[:2] != "x-"})


@pytest.mark.parametrize("case", CASES)
def test_the_result_is_that_of_compose_config(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    environment = VARIABLES | {key: os.environ[key] for key in ("HOME", "PATH")}
    project = load_files(CASES[case], environment, name="shop")
    files = [f"--file={name}" for name in ("compose.yaml", OVERRIDE) if name in CASES[case]]
    command = [*find_compose(), "--project-name=shop", *files, "config", "--format=json"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert project.problems == ()
    # Compose doubles each $ of a value, so that its output can be read again.
    assert as_compose_prints(project.data) == without_extensions(done.stdout.replace("$$", "$"))
