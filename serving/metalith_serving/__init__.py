"""Starting and stopping NVIDIA's Triton Inference Server."""

from metalith_serving.server import Server, running, serve
from metalith_serving.settings import Settings

__all__ = ["Server", "Settings", "running", "serve"]
