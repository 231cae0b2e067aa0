"""Options that several commands share."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

Output = Annotated[Path, typer.Option("--output", "-o", help="Where to write the result.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Model = Annotated[str | None, typer.Option(help="A model's folder, or a shipped model's name.")]
Server = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A Triton server; else in process.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Minutes = Annotated[float | None, typer.Option(min=0, help="Stop after this long; the same command goes on.")]


def command_line() -> str:
    """As it was typed, for a model's card."""
    return shlex.join(["metalith", *sys.argv[1:]])
