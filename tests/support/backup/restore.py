import subprocess

from tests.support import warm
from tests.support.cluster import clean_environment


def restore(url, file, *flags, input="", **env):
    env = clean_environment() | {"COVEY_REDIS_URL": url} | env
    arguments, options = (
        ["restore", str(file), *flags],
        {"env": env, "input": input, "timeout": 120},
    )
    if warm.WANTED:
        return warm.run(arguments, **options)
    return subprocess.run([*warm.COVEY, *arguments], capture_output=True, text=True, **options)
