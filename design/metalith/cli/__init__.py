"""The `metalith` command. Each command parses, calls one library function and prints."""

import sys

import typer

from metalith.cli import designing, holograms, importing, serving, simulating, training
from metalith.threads import limit_spinning
from metalith_core.errors import MetalithError

app = typer.Typer(
    help="Design metasurfaces from neural surrogates, and serve the models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (designing, holograms, serving, simulating, training, importing):
    app.add_typer(group.app)


def main() -> None:
    limit_spinning()
    try:
        app()
    except MetalithError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"error: {place}{error.strerror or error}", file=sys.stderr)
        sys.exit(2)
