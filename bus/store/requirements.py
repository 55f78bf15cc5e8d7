"""What Covey needs of a Redis, and the message for a server that lacks it.

A script has no rollback, so a command that Redis refused half-way would leave half a commit.
The server is therefore asked before it is used.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from redis import exceptions

from covey.bus.errors import Unsuitable

REPLICATED = "covey:replicated"
"""The channel to which Covey publishes before it waits for replicas."""

# Each is a well-formed call, since an ACL also judges the key or the channel.
STORING = (
    *("INFO", "TIME", "EVALSHA 0 0", "SCRIPT|LOAD 0"),
    *(f"{verb} covey:head" for verb in ("GET", "DEL", "HGETALL", "HVALS")),
    *(f"{verb} covey:head 0" for verb in ("SET", "HGET", "HMGET", "HDEL", "HSCAN")),
    *(f"{verb} covey:head 0 0" for verb in ("HSET", "HSETNX")),
    *("XADD covey:log * 0 0", "XRANGE covey:log - +", "XTRIM covey:log MINID 0"),
)
REPLICATING = ("WAIT 0 0", f"PUBLISH {REPLICATED} 0", "SCRIPT|EXISTS 0")
RESTORING = (
    *(f"{verb} covey:head" for verb in ("HLEN", "UNLINK", "PERSIST")),
    *("EVAL 0 0", "EXPIRE covey:head 0", "RENAME covey:restoring:0 covey:head"),
)

_OLDEST = 7
"""Script flags and `redis.acl_check_cmd` came with it."""
TOO_OLD = f"Covey needs Redis {_OLDEST}.0 or later, or Valkey"
_DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}

# It has no shebang and writes nothing, so an old, a full and a read-only server all run it.
_PROBE = """
local denied = {}
for _, command in ipairs(redis.acl_check_cmd and ARGV or {}) do
  local words = {}
  for word in string.gmatch(command, '[^ |]+') do words[#words + 1] = word end
  local known, allowed = pcall(redis.acl_check_cmd, unpack(words))
  if not (known and allowed) then denied[#denied + 1] = string.match(command, '%S+') end
end
local info = redis.pcall('INFO', 'replication')
return {denied, type(info) == 'string' and string.find(info, 'master_replid:') or 0}
"""


class ServerFacts(NamedTuple):
    info: Mapping[str, Any]
    """Empty if INFO was denied."""
    denied: Sequence[str]
    scripts_read_info: bool


def unmet_requirement(found: ServerFacts) -> str | None:
    """Why Covey cannot keep its store on this server, and what to do."""
    info = found.info
    if "sentinel" in (info.get("redis_mode"), info.get("server_mode")):
        return "this is a Sentinel; write the URL as redis+sentinel://HOST:PORT,HOST:PORT/MASTER"
    version = str(info.get("redis_version", _OLDEST))
    if int(version.partition(".")[0]) < _OLDEST:
        return f"{TOO_OLD}, and this server is Redis {version}; upgrade it"
    if info.get("cluster_enabled"):
        return (
            "this Redis is in cluster mode, which Covey does not support; use one with "
            "`cluster-enabled no`, and Sentinel for failover"
        )
    if found.denied:
        rules = " ".join(f"+{command.lower()}" for command in found.denied)
        names = ", ".join(command.replace("|", " ") for command in found.denied)
        return (
            f"Covey needs {names}, which this Redis denies or has renamed; give the ACL user "
            f"`{rules} ~covey:* &{REPLICATED}`"
        )
    if not found.scripts_read_info:
        return (
            "Covey's scripts need `INFO replication` to notice a restart or a failover, and this "
            "server does not allow INFO in scripts; use a plain Redis or Valkey"
        )
    return None


async def require(redis: Any, commands: Sequence[str]) -> None:
    """Raise `Unsuitable` unless the server can hold the store and allows these commands."""
    digest = hashlib.sha1(_PROBE.encode(), usedforsecurity=False).hexdigest()
    async with redis.pipeline(transaction=False) as pipeline:
        pipeline.info().script_load(_PROBE).evalsha(digest, 0, *commands)
        info, _, probed = replies = await pipeline.execute(raise_on_error=False)
    asked = zip(("INFO", "SCRIPT|LOAD", "EVALSHA"), replies, strict=True)
    denied = [command for command, reply in asked if _is_denial(reply)]
    failure = next((reply for reply in replies if isinstance(reply, Exception)), None)
    if failure and not denied:
        raise failure
    in_scripts, read_info = (list[bytes](), 0) if isinstance(probed, Exception) else probed
    denied = list(dict.fromkeys([*denied, *(name.decode() for name in in_scripts)]))
    found = ServerFacts({} if isinstance(info, Exception) else info, denied, bool(read_info))
    if problem := unmet_requirement(found):
        raise Unsuitable(problem)


def _is_denial(reply: object) -> bool:
    return isinstance(reply, exceptions.NoPermissionError) or (
        isinstance(reply, exceptions.ResponseError) and "unknown command" in str(reply)
    )


async def durability_warnings(redis: Any) -> list[str]:
    """Settings under which an acknowledged write can be lost."""
    info = await redis.info()
    settings: dict[str, str | None] = {
        "appendonly": {0: "no", 1: "yes"}.get(info.get("aof_enabled")),
        "maxmemory-policy": info.get("maxmemory_policy"),
    }
    # Only CONFIG shows this one, and managed services deny CONFIG.
    try:
        settings |= await redis.config_get("appendfsync")
    except exceptions.ResponseError:
        if settings["appendonly"] == "no":
            settings["appendfsync"] = _DURABLE["appendfsync"]  # With no file, it is moot.
    return [
        f"Redis has {name} {found}; without {name} {wanted} it can lose state"
        if found
        else f"Redis does not show its {name}; without {name} {wanted} it can lose state"
        for name, wanted in _DURABLE.items()
        if (found := settings.get(name)) != wanted
    ]
