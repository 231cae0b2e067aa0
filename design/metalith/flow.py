"""From a spec to a finished design, and its folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from metalith.coupling import choose_coupling
from metalith.folder import Design
from metalith.inverse.field import field_method
from metalith.inverse.gs import gs_method
from metalith.inverse.objective import Loss, Objective
from metalith.inverse.paper import paper_method
from metalith.inverse.refine import refine
from metalith.inverse.surrogate import Surrogate
from metalith.inverse.threads import batch_threads
from metalith.lattice import Lattice
from metalith.layout import check_etch_bias
from metalith.memory import refuse_beyond_memory
from metalith.outputs import write_outputs
from metalith.problem import Channels, Problem
from metalith.spec import Spec
from metalith.spec_file import as_spec
from metalith.validation import matching_card, validate
from metalith_client import connect
from metalith_core.cells import Cells
from metalith_core.errors import InputError
from metalith_core.files import PathLike, refuse_existing
from metalith_core.models import find_model
from metalith_training.checkpoint import load_checkpoint
from metalith_training.spectrum.networks import SpectrumNetwork

METHODS = {"field": field_method, "paper": paper_method, "gs": gs_method}
QUICK_TRIALS = 16
MAX_EFFORT = 100
SITE_BYTES, CHANNEL_BYTES = 1500, 500  # what the cell-by-cell loop takes for each site


def optimize(
    spec: Spec,
    network: SpectrumNetwork,
    *,
    method: str = "field",
    seed: int = 0,
    effort: float = 1.0,
    loss: Loss | None = None,
    coupling: str = "auto",
) -> tuple[Cells, list[list[dict[str, float]]]]:
    """The loop alone: cells on the fabrication grid, and each step's figures for each target."""
    if method not in METHODS:
        raise InputError(f"The method is {method!r}. Choose one of {', '.join(METHODS)}.")
    if loss is not None and method != "field":
        raise InputError(
            f"The method {method} has no loss on the image plane. Use a loss of your own with field."
        )
    if not 0 < effort <= MAX_EFFORT:
        raise InputError(f"The effort is {effort}. Give a number above 0, up to {MAX_EFFORT}.")
    problem = Problem.of(spec, network.library, for_loop=True)
    refining = method == "field" and choose_coupling(problem, coupling, with_gradient=True)[0] != "none"
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    with batch_threads(device) as in_threads:
        objective, surrogate = (
            Objective(problem, device, loss),
            Surrogate(network, problem, device, in_threads),
        )
        found = METHODS[method](objective, surrogate, np.random.default_rng(seed), effort)
        if refining:
            found = found[0], refine(objective, surrogate, *found, effort)
    class_index, sizes_um = (tensor.cpu().numpy() for tensor in found)
    sizes_um = problem.process.snap(class_index, sizes_um)
    return Cells.of(problem.library, class_index, sizes_um, problem.lattice.position_um), objective.history


def design(
    spec: Spec | dict[str, Any] | PathLike,
    output: PathLike | None = None,
    *,
    method: str = "field",
    seed: int = 0,
    effort: float = 1.0,
    loss: Loss | None = None,
    coupling: str = "auto",
    model: PathLike | None = None,
    server: str | None = None,
    trials: int = QUICK_TRIALS,
    overwrite: bool = False,
) -> Design:
    """Designs a surface, validates it through the client, and writes its folder if `output` is given.

    `effort` scales the number of steps. `loss` takes a `State` and replaces the default loss.
    `coupling` is "fdtd" to count each cell's real neighbours, "none" to leave them out, or "auto".
    """
    spec = as_spec(spec)
    if output is not None:
        refuse_existing(output, overwrite)
        if Path(output).is_file():
            raise InputError(f"{output} is a file. Give a folder's name.")
    network, card = load_checkpoint(find_model(model))
    sites, channels = Lattice.of(spec, card.cell_library).inside.size, len(Channels.of(spec).pairs)
    refuse_beyond_memory(
        f"A design of {sites:,} cells", sites * (SITE_BYTES + channels * CHANNEL_BYTES), "Use fewer cells."
    )
    problem = Problem.of(spec, card.cell_library)
    assert isinstance(network, SpectrumNetwork)
    check_etch_bias(problem)
    coupling, why_not = choose_coupling(problem, coupling, with_gradient=method == "field")
    with connect(server, model=model) as models:
        matching_card(models, problem.library)  # a server that is down is reported before the work
        cells, history = optimize(
            spec, network, method=method, seed=seed, effort=effort, loss=loss, coupling=coupling
        )
        result = Design(problem, card, cells, {}).coupled(coupling)
        metrics = validate(result, models, trials=trials, seed=seed, coupling=coupling)
        if why_not:
            metrics["note"] += f" {why_not}"
        steps = [
            {name: [round(step[i][name], 6) for step in history] for name in own}
            for i, own in enumerate(history[0])
        ]
        metrics["design"] = {
            "method": method,
            "seed": seed,
            "effort": effort,
            "own_loss": bool(loss),
            "steps": steps,
        }
        result = replace(result, metrics=metrics)
        if output is not None:
            write_outputs(result, models, output, overwrite)
    return result
