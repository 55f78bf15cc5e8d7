import psutil

IDLE = "while :; do sleep 0.05; done"
COUNTED = 'echo once >> "$SHARED/starts"'


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
