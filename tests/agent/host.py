"""A process that hosts a supervisor, for tests to kill: `host DIRECTORY COUNT SCRIPT [stop]`."""

import asyncio
import sys
from pathlib import Path

from tests.agent.node import Node, sh


async def main(directory, count, script, then=None):
    node = Node(Path(directory))
    await node.start()
    print("open", flush=True)
    for number in range(int(count)):
        node.assign(f"t{number}", sh(script))
        await asyncio.sleep(0.002)
    if then == "stop":
        await node.written("t0", "pid")
        node.assign("t0", sh(script), task={"stop": {"grace": "500ms"}}, run=False)
    print("done", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
