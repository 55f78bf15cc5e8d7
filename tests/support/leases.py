"""Leaving a container's lease in an agent's directory, as an agent that has since gone would."""

from covey.agent.drivers.docker.fence.enforcer import Deadline
from covey.agent.drivers.docker.files import DockerFiles
from covey.agent.drivers.shared.leases import lease_clock, write_lease_file
from covey.agent.drivers.shared.system import process_table


def leave_lease(directory, container, seconds):
    files = DockerFiles(directory)
    files.signalled.mkdir(parents=True, exist_ok=True)
    deadline = Deadline(container, "SIGTERM", 0, expires=lease_clock() + seconds)
    write_lease_file(files.deadlines, process_table().boot(), {"leased": deadline})
