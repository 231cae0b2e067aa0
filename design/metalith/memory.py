"""Refusing work that the machine's memory cannot hold, before it starts."""

from pathlib import Path

import psutil

from metalith_core.errors import InputError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _free_bytes() -> int:
    """The least of what the machine, a `ulimit -v` and a container leave."""
    process, free = psutil.Process(), [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(cap - process.memory_info().vms)
    if CONTAINER_LIMIT.is_file() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        free.append(int(limit) - process.memory_info().rss)
    return min(free)


def refuse_beyond_memory(what: str, needed: float, remedy: str) -> int:
    """How many such jobs fit at once."""
    if needed > (free := _free_bytes()):
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:.1f} GB are free. {remedy}"
        )
    return int(free // needed)
