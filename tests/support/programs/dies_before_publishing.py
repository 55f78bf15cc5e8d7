"""A replicated orchestrator that is killed after its first commit lands, before announcing it."""

import os
import signal

from covey.bus.messaging.client import Messenger
from covey.common.background import run_until_signalled
from covey.controllers.main import run_controllers
from covey.controllers.settings import ControllerSettings

if __name__ == "__main__":
    Messenger.send = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    run_until_signalled(run_controllers(ControllerSettings.load(), ["replicated-orchestrator"]))
