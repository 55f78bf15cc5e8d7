"""Container options as people type them, what they need of a node, and who inherits them."""

import re

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from covey.cli.output.tasks import template_facts
from covey.controllers.domain.jobs.templates import spec_for_tasks
from covey.schemas import TaskTemplate
from covey.schemas.base import from_json, to_json
from covey.schemas.manifest.capabilities import (
    Feature,
    Permission,
    features_needed,
    permissions_needed,
)
from covey.schemas.manifest.diff import Effect, field_changes
from covey.schemas.manifest.json_schema import manifest_schema
from tests.support.manifests import HEAD, manifest, problem, read

SCHEMA = Draft7Validator(manifest_schema())
HARMLESS = [
    "tmpfs: /tmp",
    "shmSize: 64k",
    "ulimits: {nofile: 65536, core: -1, memlock: 65536, rtprio: 0, nice: 20}",
    "sysctls: {net.core.somaxconn: 1024, net.ipv4.tcp_syncookies: 0, kernel.shmmax: 1}",
    "sysctls: {net.ipv6.conf.all.disable_ipv6: 1}",
    "labels: {team: shop}",
    "securityOpt: ['no-new-privileges:true', apparmor=docker-default]",
    "pidsLimit: 100",
    "tty: true",
    "stdinOpen: true",
    "logging: {driver: none}",
    "logging: {options: {max-size: 10m, max-file: 3, tag: '{{.Name}}/{{ .ImageName }}'}}",
    "initProcess: false",
    "groupAdd: [video, 44]",
    "imageHealthcheck: false",
]
PRIVILEGED = [
    "devices: /dev/fuse",
    "pid: host",
    "securityOpt: seccomp=unconfined",
    "securityOpt: 'seccomp={}'",
    "securityOpt: 'label:disable'",
    "securityOpt: apparmor=another",
    "securityOpt: no-new-privileges=false",
    "securityOpt: systempaths=unconfined",
    "ulimits: {memlock: -1}",
    "ulimits: {rtprio: {soft: 0, hard: 1}}",
    "ulimits: {nice: 21}",
    "logging: {driver: journald}",
    "logging: {driver: local, options: {tag: '{{.ContainerEnv}}'}}",
    "sysctls: {net.ipv4.ip_forward: 1}",
    "sysctls: {net.ipv4.ip_nonlocal_bind: 1}",
    "sysctls: {net.ipv4.tcp_allowed_congestion_control: reno}",
    "sysctls: {net.netfilter.nf_conntrack_max: 1}",
    "sysctls: {net.ipv6.conf.all.disable_ipv6: 0}",
]


def container(fields):
    return f"{HEAD}spec: {{task: {{image: shop/web, {fields}}}}}"


def task_of(fields):
    return read(container(fields))[0].spec.task


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("tmpfs: /tmp/", "tmpfs: [{path: /tmp}]"),
        (
            "tmpfs: ['/run:size=64M,exec,mode=755']",
            "tmpfs: [{path: /run, size: 64Mi, mode: '0755', options: [exec]}]",
        ),
        ("tmpfs: '/run:size=10%'", "tmpfs: [{path: /run, options: size=10%}]"),
        ("ulimits: {nofile: 1024}", "ulimits: {nofile: {soft: 1024, hard: 1024}}"),
        ("ulimits: {core: '0:unlimited'}", "ulimits: {core: {soft: 0, hard: -1}}"),
        ("devices: [/dev/a]", "devices: [{host: /dev/a, path: /dev/a, permissions: mwr}]"),
        ("devices: '/dev/a:r'", "devices: [{host: /dev/a, permissions: r}]"),
        ("devices: '/dev/a:/dev/b:r'", "devices: [{host: /dev/a, path: /dev/b, permissions: r}]"),
        ("securityOpt: no-new-privileges", "securityOpt: ['no-new-privileges:true']"),
        ("stop: {signal: 37}", "stop: {signal: SIGRTMIN+3}"),
    ],
)
def test_both_spellings_are_stored_alike_and_pass_the_schema(short, long):
    task = task_of(short)
    assert task == task_of(long) == from_json(TaskTemplate, to_json(task)) != task_of("")
    for fields in (short, long):
        SCHEMA.validate(YAML(typ="safe").load(container(fields)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("tmpfs: [/a:size=1m,mode=1777]", "put quotes around an entry with a comma"),
        ("tmpfs: '/a:size=64'", "size: must be from 4Ki"),
        ("tmpfs: '/a:bind'", "not an option of a tmpfs"),
        ("tmpfs: '/a:mode=999'", "write it in octal"),
        ("tmpfs: {path: /a}", r"as in \[{path: a, ...}\]"),
        ("tmpfs: /a, volumes: [{name: a, path: /a}]", "already taken by spec.task.volumes"),
        ("tmpfs: /covey", "would hide the task's directory"),
        ("ulimits: {nofiles: 1}", 'did you mean "nofile"'),
        ("ulimits: {nofile: -1}", "cannot be unlimited"),
        ("ulimits: {core: {soft: -1, hard: 5}}", "soft: must be from 0 to hard"),
        ("devices: '/dev/a:/dev/b:x'", "use r, rw or rwm"),
        ("sysctls: {vm.max_map_count: 262144}", "set any other on the node"),
        ("sysctls: {net.ipv4.conf.eth0.rp_filter: 1}", "write default in its place"),
        ("sysctls: {net.core.somaxconn: 1}, network: {mode: host}", "would change the node"),
        ("sysctls: [net.core.somaxconn=1]", 'as "NAME: VALUE"'),
        ("labels: {Covey.agent: a}", "reserved"),
        ("labels: {com.docker.compose.project: a}", "reserved"),
        ("securityOpt: seccomp=profile.json", "not its path"),
        ("logging: {options: {maxsize: 1m}}", 'did you mean "max-size"'),
        ("logging: {options: {max-size: 0}}", "not a log's size"),
        ("logging: {options: {max-file: 0}}", "must be a number from 1"),
        ("logging: {options: {env: 'A,B'}}, secrets: [{name: a, env: B}]", "the secret in B"),
        ("logging: none", 'write {driver: "none"}'),
        ("stop: {signal: SIGRTMIN+40}", "not a real-time signal"),
        ("shm_size: 1g", 'did you mean "shmSize"'),
        ("cap_add: [NET_ADMIN]", "capabilities: {add"),
        ("init: true", "initProcess: true"),
        ("sidecars: {a: {image: a, init: false}}", "initProcess: false"),
    ],
)
def test_a_mistake_gets_one_message_with_the_way_out(fields, message):
    assert re.search(message, problem(container(fields)))


@pytest.mark.parametrize("fields", HARMLESS + PRIVILEGED)
def test_what_an_option_needs_and_how_it_shows(fields):
    plain, task = task_of(""), task_of(fields)
    assert permissions_needed(task) == ({Permission.PRIVILEGED} if fields in PRIVILEGED else set())
    assert features_needed(task, for_run=False) == {Feature.STACKS}
    assert {change.effect for change in field_changes(plain, task)} == {Effect.REPLACE}
    assert template_facts(task, None) != template_facts(plain, None)
    assert "goes only with a container" in problem(manifest(task=fields))


def test_a_sidecar_s_options_count_and_a_memory_limit_bounds_locked_memory():
    assert permissions_needed(task_of("sidecars: {a: {image: a, pid: host}}"))
    assert not permissions_needed(task_of("ulimits: {memlock: -1}, limits: {memory: 1Gi}"))


def test_only_the_rarer_signals_need_a_newer_agent():
    assert features_needed(task_of("stop: {signal: SIGPWR}"), for_run=False) == {Feature.STACKS}
    assert not features_needed(task_of("stop: {signal: SIGINT}, tty: false"), for_run=False)


def test_describe_leaves_out_the_options_of_a_driver_that_may_hold_a_token():
    task = task_of("logging: {driver: splunk, options: {splunk-token: sesame}}")
    assert template_facts(task, None)["Logging"] == "splunk"


def test_an_init_step_inherits_all_but_the_terminal_and_another_entrypoint_s_init():
    steps = "init: [{command: a}, {image: other}]"
    task = task_of(f"tmpfs: /tmp, tty: true, stdinOpen: true, initProcess: false, {steps}")
    same, other = task.programs["init-1"], task.programs["init-2"]
    assert same.container_options == ["tmpfs", "initProcess"]
    assert other.container_options == ["tmpfs"]


def test_a_run_adds_to_its_service_s_options_and_keeps_its_output():
    [service] = read(
        container("""tmpfs: [/tmp, /run, /data], ulimits: {nofile: 9, core: 0}, shmSize: 1Gi,
            sysctls: {kernel.msgmax: 1}, tty: true, stdinOpen: true, logging: {driver: none}""")
    )
    own = "tmpfs: '/run:size=1m', ulimits: {core: 5}, volumes: [{host: /srv, path: /data}]"
    [job] = read(f"{HEAD.replace('Service', 'Job')}spec: {{from: db, task: {{{own}}}}}")
    task = spec_for_tasks(job.spec, service.spec).task
    assert task.container_options == ["tmpfs", "shmSize", "ulimits"]
    assert task.tmpfs == task_of("tmpfs: [/tmp, '/run:size=1m']").tmpfs
    assert task.ulimits == task_of("ulimits: {nofile: 9, core: 5}").ulimits
    assert task.sysctls == {"kernel.msgmax": "1"}
