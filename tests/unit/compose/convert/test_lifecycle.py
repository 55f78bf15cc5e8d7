import pytest

from tests.support.conversions import documents, notices, one_service, refusal, specs, web


@pytest.mark.parametrize(
    ("task", "other", "kind"),
    [
        ("image: x", "", "Service"),
        ("image: x, restart: on-failure", "", "Service"),
        ("image: x, restart: no", "", "Job"),
        ("image: x, deploy: {restart_policy: {condition: none}}", "depends_on: [task]", "Job"),
        ("image: x, deploy: {mode: global-job}", "", "Job"),
        ("image: x", "depends_on: {task: {condition: service_completed_successfully}}", "Job"),
        ("image: x, x-covey: {schedule: {cron: '@daily'}}", "", "Job"),
        ("image: postgres, restart: no, command: psql -f seed.sql", "", "Job"),
        ("image: x, restart: no", "environment: {URL: 'db://task:secret@db/x'}", "Job"),
        ("image: x, restart: no, x-covey: {kind: Service}", "", "Service"),
        ("image: x, restart: no, ports: ['80']", "", "Service"),
        ("image: x, restart: no", "depends_on: {task: {condition: service_healthy}}", "Service"),
        ("image: x, restart: no", "environment: {URL: 'db://me@task/x'}", "Service"),
        ("image: x, restart: no", "environment: {DB_HOST: task}", "Service"),
        ("image: 'redis:7', restart: no, command: redis-server --save 1", "", "Service"),
    ],
)
def test_what_runs_to_an_end_is_a_job(task, other, kind):
    assert documents(one_service(other, f"  task: {{{task}}}"))["task"]["kind"] == kind


def test_a_job_gets_its_count_and_retries():
    spec = web("restart: 'on-failure:4', deploy: {mode: replicated-job, replicas: 3}")
    assert (spec["count"], spec["retries"]) == (3, 4)
    assert "retries" not in web("restart: no")


def test_a_job_for_swarm_cronjob_is_not_run_by_an_apply():
    keys = "restart: no, deploy: {replicas: 0, labels: {swarm.cronjob.schedule: '* * * * *'}}"
    assert web(keys)["trigger"] == "manual"
    assert any("x-covey: {schedule:" in each for each in notices(one_service(keys)))


def test_waiting_for_a_jobs_start_is_waiting_for_its_dependencies():
    found = specs("""
        services:
          web: {image: x, depends_on: [seed, db, idle]}
          seed: {image: x, restart: no, depends_on: {db: {condition: service_healthy}}}
          db: {image: x}
          idle: {image: x, scale: 0}
    """)
    assert found["web"]["dependsOn"] == found["seed"]["dependsOn"] == {"db": "ready"}


def test_a_check_has_dockers_defaults():
    spec = web("healthcheck: {test: curl -f localhost || exit 1}")
    assert spec["task"]["check"] == {
        "command": ["/bin/sh", "-c", "curl -f localhost || exit 1"],
        "interval": "30s",
        "timeout": "30s",
        "failures": 3,
        "startPeriod": "0s",
    }
    assert spec["update"] == {"firstMinHealthy": "0s"}


@pytest.mark.parametrize("check", ["{disable: true}", "{test: [NONE]}"])
def test_a_check_can_be_switched_off(check):
    assert web(f"healthcheck: {check}") == {"task": {"image": "app", "imageHealthcheck": False}}


def test_a_slow_start_moves_the_deadline():
    assert web("healthcheck: {test: x, start_period: 20m}")["update"]["deadline"] == "30m"


def test_deploy_is_mapped():
    spec = specs("""
        services:
          web:
            image: app
            platform: linux/arm64/v8
            deploy:
              replicas: 3
              update_config: {parallelism: 0, delay: 10s, monitor: 1m, failure_action: pause}
              restart_policy: {delay: 5s, max_attempts: 3, window: 120s}
              placement:
                constraints: [node.hostname==Big, node.Labels.Disk != SSD]
                preferences: [{spread: node.labels.zone}]
                max_replicas_per_node: 2
    """)["web"]
    assert spec == {
        "replicas": 3,
        "task": {"image": "app"},
        "update": {"parallelism": 100_000, "delay": "10s", "minHealthy": "1m", "onFailure": "halt"},
        "restart": {"delay": "5s", "attempts": 3, "window": "2m"},
        "placement": {
            "constraints": ["node.arch == arm64", "node.labels.Disk != SSD", "node.name == big"],
            "spread": ["node.labels.zone"],
            "maxPerNode": 2,
        },
    }


def test_a_count_that_is_left_out_stays_out():
    assert "replicas" not in web("")
    assert web("scale: 0")["replicas"] == 0


def test_a_constraint_that_no_node_can_meet_is_refused():
    keys = "deploy: {placement: {constraints: [node.id == abc]}}"
    assert "use node.hostname" in refusal(one_service(keys))


def test_pre_start_runs_once_only_where_there_is_one_replica():
    assert web("pre_start: [{command: seed}]")["task"]["init"] == [{"command": ["seed"]}]
    assert "per_replica" in refusal(one_service("scale: 2, pre_start: [{command: seed}]"))


@pytest.mark.parametrize(
    ("name", "keys", "kind"),
    [
        ("app-init", "image: x", "Job"),
        ("db_migrate", "image: x, restart: on-failure", "Job"),
        ("createbuckets", "image: x", "Job"),
        ("seed", "image: x, depends_on: [web]", "Job"),
        ("schema", "image: flyway/flyway", "Job"),
        ("prepare", "image: x, command: [sh, -c, 'make; exit 0; ']", "Job"),
        ("data", "image: x, command: /bin/true", "Job"),
        ("seed", "image: x", "Service"),
        ("migration-worker", "image: x", "Service"),
        ("init", "image: x, restart: always", "Service"),
        ("init", "image: x, ports: ['80']", "Service"),
        ("init", "image: x, command: [sh, -c, 'make && sleep infinity']", "Service"),
        ("cache", "image: x, restart: no, container_name: store", "Service"),
    ],
)
def test_a_one_shot_that_nothing_awaits_is_a_job(name, keys, kind):
    text = one_service("environment: {CACHE_HOST: store}", f"  {name}: {{{keys}}}")
    assert documents(text)[name.replace("_", "-")]["kind"] == kind
    assert any("runs once, as a job" in each for each in notices(text)) == (kind == "Job")


def test_only_what_may_be_meant_to_end_is_told_that_it_restarts():
    others = "  a: &s {image: x, restart: always}\n  b: *s"
    (notice,) = notices(one_service("", others))
    assert notice.startswith("services.web: a service is restarted")
    assert notices(one_service("")) == []
    assert notices(one_service("restart: on-failure, ports: ['80']", others)) == []
