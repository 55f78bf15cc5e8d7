"""Random things that users and machines do to a `World`."""

from contextlib import suppress

from covey.schemas.errors import NotAllowed

NODES = ["node-1", "node-2", "node-3"]


def random_spec(random, mode):
    fenced = random.random() < 0.2
    update = {
        "parallelism": random.choice([1, 2]),
        "onFailure": random.choice(["rollback", "halt"]),
    }
    if not fenced:
        update |= {"order": random.choice(["stop-first", "start-first"])}
        update |= {"canaries": random.choice([0, 0, 1, 2])}
    spec = {
        "command": random.choice(["one", "two", "three", "crash", "unready"]),
        "update": update,
        "restart": {"when": random.choice(["always", "always", "never"])},
        "disconnect": {
            "policy": "fence" if fenced else "wait",
            "after": random.choice(["5s", "1m"]),
        },
        "placement": {"constraints": random.choice([[], [], ["node.labels.zone != x"]])},
    }
    return spec | ({"mode": mode} if mode == "global" else {"replicas": random.randint(1, 4)})


def disturb(world, random, mode):
    node, live = random.choice(NODES), [t for t in world.live() if not t.status.lost]
    controller = random.choice([name for name in world.controllers if name != "dispatcher"])
    verbs = ["pause", "resume", "promote", "promote", "abort", "undo", "restart"]
    actions = [
        lambda: world.apply(**random_spec(random, mode)),
        lambda: world.apply(**random_spec(random, mode)),
        lambda: world.scale(random.randint(0, 5)),
        lambda: world.rollout(random.choice(verbs)),
        lambda: world.wait(random.choice(["1s", "6s", "20s", "2m"])),
        lambda: world.wait("6s"),
        lambda: live and world.exit(random.choice(live)),
        lambda: world.cut_off(node),
        lambda: world.reconnect(node),
        lambda: world.reconnect(node),
        lambda: world.set_availability(node, random.choice(["cordoned", "draining"]), "30s"),
        lambda: world.set_availability(node, "active"),
        lambda: world.set_availability(node, "active"),
        lambda: world.label(node, zone=random.choice("xyz")),
        lambda: world.stopped.add(controller),
        lambda: [world.resume(name) for name in sorted(world.stopped)],
        lambda: world.stopped or world.collect(),
        lambda: (
            random.random() < 0.2 and (world.delete(), world.apply(**random_spec(random, mode)))
        ),
    ]
    with suppress(NotAllowed):
        random.choice(actions)()
