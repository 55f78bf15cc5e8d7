"""A failover to a replica that lags loses a volume's record, and the node brings it back."""

from tests.support.waiting import eventually


def test_a_slot_returns_to_its_data(new_redises, start_plane, nats_server, tmp_path):
    redises = new_redises(password=None).start(replicas=1)
    servers = {"redis_url": redises.url, "nats_url": nats_server.url}
    plane = start_plane(nats_server.url, node_timeout="5s", **servers)
    first, second = redises.servers

    def start(word):
        """Each task adds its word to the volume, and shows all that the volume then holds."""
        shown = tmp_path / word
        script = f"echo {word} >> data/w; cp data/w {shown}.; mv {shown}. {shown}; sleep 600"
        plane.apply("db", task={"command": script, "volumes": [{"name": "data", "path": "data"}]})
        eventually(shown.exists, 90)
        return shown.read_text().split()

    with redises.client(first, None) as master, redises.client(second, None) as replica:
        eventually(lambda: replica.hlen("covey:revisions:Node"))
        replica.replicaof("NO", "ONE")
        assert start("before") == ["before"]
        # The first server takes the lagging one's state, and is promoted, so the URL stays good.
        master.replicaof("127.0.0.1", second)
        eventually(lambda: master.info("replication")["master_link_status"] == "up", 60)
        master.replicaof("NO", "ONE")
    eventually(lambda: (plane.ask("/v1/services") or {}).get("items") == [], 90)
    assert start("after") == ["before", "after"]
