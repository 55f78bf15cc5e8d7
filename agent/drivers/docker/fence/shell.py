"""Delivers the stop signal to the programs behind `/bin/sh -c`.

The shell would end at the signal, and the container with it. So a second shell in the container
suspends the first, signals its children, and ends it once they have ended. A shell that is PID 1
can be suspended and ended only from outside, so the Engine does that.
"""

import re
from collections.abc import Callable
from contextlib import suppress

from covey.agent.drivers.docker.engine.api import EngineApi, Json, Refused

# In the order of Linux's numbers, which the agent's own system may not share.
_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
    "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_NUMBERS = {
    **{name: number for number, name in enumerate(_SIGNALS.split(), 1)},
    **{f"RTMIN+{n}" if n else "RTMIN": 34 + n for n in range(16)},
    **{f"RTMAX-{n}" if n else "RTMAX": 64 - n for n in range(15)},
}

_RELAY = r"""
exec 2>/dev/null; trap '' PIPE
signal=$1 text=$2 first=$3
read_stat() {
  IFS= read -r stat <"/proc/$1/stat" || return
  name=${stat#*\(}; name=${name%\)*}
  set -- ${stat##*\) }
  state=$1 parent=$2 caught=${32} status=${50}
}
is_shell() {
  line=; IFS= read -r line <"/proc/$1/cmdline"
  [ "$line" = "/bin/sh-c$text" ] && read_stat $1 && [ "$name" = sh ]
}
children() {
  kids=
  for each in $(cd /proc && echo [0-9]*); do
    read_stat $each && [ $parent = $1 ] && kids="$kids $each"
  done
}
find_shell() {
  is_shell $1 && top=$1 && return
  children $1
  for kid in $kids; do find_shell $kid && return; done
  return 1
}
# A reader in a pipeline that the signal would kill is spared until its writers have ended.
is_spared() {
  [ -p /proc/$1/fd/0 ] && ! [ /proc/$1/fd/0 -ef /proc/$2/fd/0 ] || return
  is_shell $1 || { read_stat $1 && [ $((caught >> (signal - 1) & 1)) = 0 ]; }
}
runs() { read_stat $1 && [ $state != Z ]; }
end() {
  if ! is_shell $1; then
    kill -$signal $1
    while runs $1; do sleep 0.05; done
    return
  fi
  kill -STOP $1
  children $1
  spared= last=0
  for kid in $kids; do
    if is_spared $kid $1; then spared="$spared $kid"; else end $kid & fi
    [ $kid -gt $last ] && last=$kid
  done
  wait
  for kid in $spared; do
    for try in 1 2 3 4 5 6 7 8 9 10; do runs $kid && sleep 0.1; done
    (end $kid)
  done
  if [ $1 = $top ] && read_stat $last; then
    echo $((status & 127 ? 128 + (status & 127) : status >> 8))
  fi
  [ $1 = 1 ] && return
  kill -TERM $1; kill -CONT $1
  [ $1 = $top ] || while runs $1; do sleep 0.05; done
}
find_shell $first && kill -0 $top || exit
if [ $top = 1 ]; then
  echo init
  for try in 1 2 3 4 5 6 7 8 9 10; do read_stat 1 && [ $state != T ] && sleep 0.2; done
else
  echo found
fi
end $top
"""


def relay_command(container: Json, signal: str) -> list[str] | None:
    """Return the command that relays the signal, or None if it can simply be sent."""
    words: list[str] = container["Config"].get("Cmd") or []
    name = signal.upper().removeprefix("SIG")
    number = int(name) if name.isdecimal() else _NUMBERS.get(name)
    if len(words) != 3 or words[:2] != ["/bin/sh", "-c"] or number in (None, _NUMBERS["KILL"]):
        return None
    if re.search(rf"\btrap\s.*\s(SIG)?({re.escape(name)}|{number})\b", words[2], re.DOTALL):
        return None  # The script handles the signal itself.
    # Among the node's processes, a search from PID 1 could find another task's shell.
    first = container["State"]["Pid"] if container["HostConfig"]["PidMode"] == "host" else 1
    line = words[2].partition("\n")[0]
    return ["/bin/sh", "-c", _RELAY, "covey-stop", str(number), line, str(first)]


async def relay(
    engine: EngineApi, container: str, command: list[str], exited: Callable[[int], None]
) -> bool:
    """Run the relay. Return False if it found no shell, as after the shell's `exec`."""
    found, is_init, kill = False, False, f"/containers/{container}/kill"
    with suppress(Refused):
        spec = {"Cmd": command, "AttachStdout": True, "WorkingDir": "/"}
        made = await engine.call("POST", f"/containers/{container}/exec", spec)
        async with engine.stream("POST", f"/exec/{made['Id']}/start", {}) as output:
            while frame := await output.frame():
                for word in frame[1].split():
                    if found and word.isdigit():
                        exited(int(word))
                    elif not found and frame[1].startswith((b"found\n", b"init\n")):
                        found, is_init = True, word == b"init"
                        if is_init:
                            await engine.request("POST", kill, signal="SIGSTOP")
        if is_init:
            await engine.request("POST", kill, signal="SIGKILL")
    return found
