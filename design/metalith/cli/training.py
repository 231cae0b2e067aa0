"""Commands that make data, train the spectrum model, and evaluate either kind of model."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from metalith.cli.options import Model, Output, Overwrite, Seed
from metalith_core.errors import InputError

app = typer.Typer()


def _counts(text: str) -> int | dict[str, int]:
    try:
        if "=" not in text:
            return int(text)
        return {name.strip(): int(count) for name, count in (part.split("=") for part in text.split(","))}
    except ValueError:
        raise InputError(f"--cells is {text!r}. Give a number, or pairs such as 1x1=500,2x2=4000.") from None


@app.command()
def simulate(
    output: Output,
    cells: Annotated[
        str, typer.Option(help="Training cells a class, or pairs such as 1x1=500,2x2=4000.")
    ] = "512",
    test_cells: Annotated[int, typer.Option(min=1, help="For each class.")] = 200,
    validation_cells: Annotated[int, typer.Option(min=1, help="For each class.")] = 64,
    order: Annotated[int, typer.Option(help="The solver's highest Fourier harmonic.")] = 9,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes. Default: one a core.")] = None,
    seed: Seed = 0,
) -> None:
    """Make a data set with the Maxwell solver. The same command resumes it, and larger counts add to it."""
    from functools import partial

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from metalith_core.library_file import silicon_library
    from metalith_training.spectrum import simulate as making

    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=console, transient=True
    ) as bar:
        task = bar.add_task("cells", total=None)

        def progress(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)
            if not console.is_terminal:
                print(f"{done:,} of {total:,} cells", file=sys.stderr, flush=True)

        making.simulate(
            output,
            silicon_library(),
            _counts(cells),
            test_cells=test_cells,
            validation_cells=validation_cells,
            order=order,
            seed=seed,
            runner=partial(making.on_this_machine, workers=workers),
            progress=progress,
        )
    print(f"The data set is in {output}.")


@app.command()
def train(
    data: Annotated[Path, typer.Argument(help="A folder from `metalith simulate` or `metalith import`.")],
    output: Output,
    preset: Annotated[
        str | None,
        typer.Option(
            help="small, standard or wide; or the published base, medium or large. Default: by the data."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="Fine-tune this model: a folder or a shipped name.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Default: the preset's.")] = None,
    minutes: Annotated[
        float | None, typer.Option(min=0, help="Stop after this long; the same command goes on.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Train a spectrum model. The same command resumes a stopped run."""
    from metalith_core.card import Card
    from metalith_training.spectrum.fitting import train_spectrum

    command = shlex.join(["metalith", *sys.argv[1:]])
    outcome = train_spectrum(
        data, output, preset=preset, model=model, steps=steps, seed=seed, minutes=minutes, command=command
    )
    if outcome.main_process:
        ending = (
            "Finished" if outcome.finished else f"Stopped at step {outcome.step:,}; the same command goes on"
        )
        print(f"{ending}. The model in {output} has a test MSE of {Card.read(output).test_error['mse']:.2e}.")


@app.command()
def evaluate(
    data: Annotated[
        Path | None, typer.Argument(help="A spectrum model's data set. Default: the checkout's data/silicon.")
    ] = None,
    model: Model = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A folder for the report.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Print a model's errors on its test data, and write a report."""
    from metalith_core.card import Card
    from metalith_core.models import find_model, shipped_repository

    folder = find_model(model)
    if Card.read(folder).kind == "hologram":
        from metalith_training.hologram.evaluation import evaluate_hologram

        if data:
            raise InputError(f"{data}: a hologram model makes its own test fields. Leave out the data set.")
        print(evaluate_hologram(folder, output, overwrite=overwrite))
        return
    from metalith_training.spectrum.report import evaluate_spectrum

    data = data or shipped_repository().parent / "data" / "silicon"
    print(evaluate_spectrum(folder, data, output, overwrite=overwrite))
