"""Giving a program a flag that the process list does not show. Triton takes its token in no other way.

Every user can read a process's arguments, but only its owner can read its environment. So the flag
travels in the environment, and the argument in its place holds only the variable's name. The child is
held before its first instruction, as a debugger holds it, while that entry of its argv is pointed at the
variable's value. The process list shows the original strings, whatever argv points at.
"""

import ctypes
import os
import struct
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from metalith_core.errors import MetalithError

PRIVATE_FLAG = "METALITH_PRIVATE_FLAG"
_TRACE_ME, _DETACH = 0, 17  # ptrace's requests
_START_OF_STACK = 25  # among the fields of /proc/PID/stat that follow the name
_WORD = struct.calcsize("P")


def start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Starts `command`. If an argument is PRIVATE_FLAG, it receives that variable's value in its place.

    Call it before starting any thread.
    """
    if PRIVATE_FLAG not in command:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, env=environment)
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4

    def ask(request: int, pid: int = 0) -> None:
        if ptrace(request, pid, 0, 0):
            raise OSError(ctypes.get_errno(), "ptrace was refused")

    try:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, env=environment, preexec_fn=lambda: ask(_TRACE_ME)
        )
    except subprocess.SubprocessError as error:
        raise MetalithError(
            "This system forbids ptrace, which keeps the token out of the process list. Allow a process to "
            "trace its own child (kernel.yama.ptrace_scope of 0 or 1), and do not run under a debugger."
        ) from error
    try:
        os.waitpid(child.pid, 0)  # returns when it is held
        _point_at_variable(child.pid, PRIVATE_FLAG.encode())
        ask(_DETACH, child.pid)
    except BaseException:
        child.kill()
        raise
    return child


def _point_at_variable(pid: int, name: bytes) -> None:
    """A new program's stack holds argc, the pointers of argv, a null, and the pointers of the environment."""
    process = Path(f"/proc/{pid}")
    stack = int((process / "stat").read_bytes().rpartition(b")")[2].split()[_START_OF_STACK])
    arguments, variables = (
        (process / part).read_bytes().split(b"\0")[:-1] for part in ("cmdline", "environ")
    )
    variable = [entry.partition(b"=")[0] for entry in variables].index(name)
    with (process / "mem").open("r+b", buffering=0) as memory:
        memory.seek(stack + _WORD * (len(arguments) + 2 + variable))
        (address,) = struct.unpack("P", memory.read(_WORD))
        memory.seek(stack + _WORD * (1 + arguments.index(name)))
        memory.write(struct.pack("P", address + len(name) + 1))
