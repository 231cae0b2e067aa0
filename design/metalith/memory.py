"""Refusing work that the machine's memory cannot hold, before it starts."""

import psutil

from metalith_core.errors import InputError


def refuse_beyond_memory(what: str, needed: float, remedy: str) -> int:
    """How many such jobs fit at once."""
    free = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, cap)
    if needed > free:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and {free / 1e9:.1f} GB are free. {remedy}"
        )
    return int(free // needed)
