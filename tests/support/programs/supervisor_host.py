"""A process that hosts a supervisor, for tests to kill: `host DIRECTORY COUNT SCRIPT [THEN]`."""

import asyncio
import sys
from pathlib import Path

from tests.support.agent.node import Node, sh

FENCED = {"fence": 2, "task": {"stop": {"grace": "1s"}}}


async def keep_renewing(node):
    while True:
        node.renew()
        await asyncio.sleep(0.05)


async def main(directory, count, script, then=None):
    node = Node(Path(directory))
    await node.start()
    print("open", flush=True)
    for number in range(int(count)):
        node.assign(f"t{number}", sh(script), **(FENCED if then == "fence" else {}))
        await asyncio.sleep(0.002)
    if then == "fence":
        # Until the test says otherwise, heartbeats are heard.
        heartbeats = asyncio.create_task(keep_renewing(node))
        await asyncio.to_thread(sys.stdin.readline)
        heartbeats.cancel()
    if then == "stop":
        await node.written("t0", "pid")
        node.assign("t0", sh(script), task={"stop": {"grace": "500ms"}}, run=False)
    print("done", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
