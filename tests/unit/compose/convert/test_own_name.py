import pytest

from tests.support.conversions import notices, one_service, refusal, web


@pytest.mark.parametrize(
    ("keys", "hostname"),
    [
        ("healthcheck: {test: 'wget http://web:5000/'}", "web"),
        ("healthcheck: {test: [CMD, pg_isready, -h, my_db]}, container_name: my_db", "my_db"),
        ("healthcheck: {test: nc -z -w 2 web 80}", "web"),
        ("environment: {LISTENERS: 'PLAINTEXT://web:9092'}", "web"),
        ("healthcheck: {test: pg_isready -U web}", None),
        ("healthcheck: {test: celery inspect ping -d celery@web}, scale: 2", None),
        ("environment: {URL: 'http://web'}, scale: 2", None),
    ],
)
def test_a_program_that_is_told_its_own_name_finds_itself(keys, hostname):
    assert web(keys)["task"].get("hostname") == hostname


@pytest.mark.parametrize("keys", ["scale: 2", "hostname: other"])
def test_a_check_that_could_never_pass_is_refused(keys):
    text = one_service(f"healthcheck: {{test: 'curl web:80'}}, {keys}")
    assert "write localhost" in refusal(text)


def test_peers_that_may_wait_for_each_other_get_a_notice():
    text = "services: {a: &s {image: x, command: 'join a:1 b:1', healthcheck: {test: ok}}, b: *s}"
    (notice,) = notices(text)
    assert "tasks.NAME" in notice
