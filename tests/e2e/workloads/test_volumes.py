from tests.support.waiting import eventually

VOLUME = "/v1/namespaces/default/volumes/diary.data.1"
SHARED = "/v1/namespaces/default/volumes/data"
FIRST, LAST = "echo began > data/log", "echo ended >> data/log; exit"


def test_data_survives_a_restart_and_the_service_until_the_volume_is_deleted(cluster, tmp_path):
    def start(word):
        """Each task adds its word to the volume, and shows all that the volume then holds."""
        script = (
            f'echo {word} >> data/words; cp "$COVEY_VOLUME_DATA/words" "$SHOWN.new"; '
            'mv "$SHOWN.new" "$SHOWN"; exec sleep 600'
        )
        shown = tmp_path / word
        task = {
            "command": script,
            "env": {"SHOWN": str(shown)},
            "volumes": [{"name": "data", "path": "/data"}],
        }
        cluster.apply("diary", task=task, update={"minHealthy": "0s"})
        eventually(shown.exists, timeout=60)
        return shown.read_text().split()

    assert start("one") == ["one"]
    assert start("two") == ["one", "two"]
    assert cluster.http.delete(VOLUME).status_code == 409
    cluster.delete_services()
    node = cluster.get(VOLUME)["spec"]["node"]
    assert len(cluster.get("/v1/volumes", service="diary", node=node)["items"]) == 1
    assert cluster.get("/v1/volumes", service="diary", node="elsewhere")["items"] == []
    assert start("three") == ["one", "two", "three"]

    cluster.delete_services()
    cluster.request("DELETE", VOLUME)
    assert start("four") == ["four"]
    cluster.delete_services()
    cluster.request("DELETE", VOLUME)


def test_a_renamed_service_gets_its_shared_volume_once_the_old_one_has_ended(cluster, tmp_path):
    def start(name, script):
        task = {
            "command": f'{script}; cp data/log "$SHOWN.new"; mv "$SHOWN.new" "$SHOWN"; '
            "while :; do sleep 0.05; done",
            "env": {"SHOWN": str(tmp_path / name)},
            "volumes": [{"name": "data", "path": "/data", "shared": True}],
        }
        cluster.apply(name, task=task, update={"minHealthy": "0s"})

    start("old", f"trap 'until [ -e {tmp_path}/go ]; do sleep 0.05; done; {LAST}' TERM; {FIRST}")
    eventually((tmp_path / "old").exists, timeout=60)
    cluster.request("DELETE", "/v1/namespaces/default/services/old")
    start("new", "true")

    def waits():
        tasks = cluster.get("/v1/tasks", service="new")["items"]
        return any("the deleted service old" in task["status"]["reason"] for task in tasks)

    eventually(waits)
    (tmp_path / "go").touch()
    eventually((tmp_path / "new").exists, timeout=60)
    assert (tmp_path / "new").read_text().split() == ["began", "ended"]
    [volume] = cluster.get("/v1/volumes", service="new")["items"]
    assert (volume["metadata"]["name"], volume["spec"]["shared"]) == ("data", "home")
    assert cluster.http.delete(SHARED).status_code == 409
    cluster.delete_services()
    cluster.request("DELETE", SHARED)
