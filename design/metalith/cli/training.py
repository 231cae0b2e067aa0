"""Commands that train the spectrum model, and evaluate either kind of model."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from metalith.cli.options import Model, Output, Overwrite, Seed
from metalith_core.errors import InputError

app = typer.Typer()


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
        error = Card.read(output).test_error
        print(f"{ending}. The MSE of {output} is {error['mse']:.2e}, on {error['cells']:,} test cells.")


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
