from tests.support.docker.containers import rig
from tests.support.paths import short_path
