"""How PyTorch's idle threads wait."""

import os


def limit_spinning() -> None:
    """Call before torch is imported. By default its threads spin for milliseconds after each small
    operation, which makes training tens of times slower as soon as any other job wants a core."""
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
