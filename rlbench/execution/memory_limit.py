"""How much memory this process may still take. A container or a job may get less than the node."""

import contextlib
from pathlib import Path

import psutil

_FILES = {  # by cgroup version: the limit, the use, and the part of that which can be dropped
    2: ("memory.max", "memory.current", "inactive_file"),
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_bytes(root: Path = Path("/")) -> int:
    room = [psutil.virtual_memory().available]
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
            group = Path(name.lstrip("/"))
            for each in (group, *group.parents):  # an ancestor's limit binds too
                with contextlib.suppress(OSError, ValueError):  # no limit there
                    room.append(_room(mount / each, *_FILES[1 if controllers else 2]))
    return max(0, min(room))


def _room(group: Path, limit: str, use: str, cache: str) -> int:
    counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    used = int((group / use).read_text()) - int(counts.get(cache, 0))
    return int((group / limit).read_text()) - used
