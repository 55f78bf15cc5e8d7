from tests.support.waiting import eventually

VOLUME = "/v1/namespaces/default/volumes/diary.data.1"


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
