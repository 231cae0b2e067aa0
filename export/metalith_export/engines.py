"""From a repository of ONNX models to its twin of checked TensorRT engines. Needs no torch.

In Triton's container: python3 -m metalith_export.engines REPOSITORY OUTPUT
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from metalith_core.card import CARD_FILE
from metalith_core.errors import CheckError, InputError, MetalithError
from metalith_core.files import PathLike, read_json, write_json
from metalith_core.models import versions
from metalith_core.published import (
    CARD_MODEL_SUFFIX,
    COEFFICIENTS,
    EXPORT_FILE,
    Export,
    model_names,
    published_card,
    read_basis,
)
from metalith_core.reference import Reference, expanded
from metalith_export.config import card_config, model_config, usual_batch
from metalith_export.gpu import Gpu
from metalith_export.repository import add_version, staging

PLAN_FILE, ENGINE_FILE, TIMING_FILE = "model.plan", "engine.json", "timing.cache"


def build_engines(repository: PathLike, output: PathLike, report: Callable[[str], None]) -> None:
    """Gives `output` an engine for the two newest versions of every model, under the same numbers.

    Engines that already fit are kept, so a restart is quick and an update builds only what is new.
    """
    gpu, repository, output = Gpu(), Path(repository), Path(output)
    names = [name for name in model_names(repository) if not name.endswith(CARD_MODEL_SUFFIX)]
    for name in names:
        if (output / name).exists() and not any((output / name).glob(f"*/{ENGINE_FILE}")):
            raise InputError(
                f"{output / name} is not a model of engines. Give the engines a folder of their own."
            )
    for name in names:
        _drop_if_stale(gpu, repository / name, output / name)
        for number in versions(repository / name)[-2:]:
            source, target = repository / name / str(number), output / name / str(number)
            if target.exists():
                report(f"{target}: fits already")
            else:
                error = _publish(gpu, source, output)
                report(f"{target}: built for {gpu.fits['gpu']}, within {error:.1e} of PyTorch")


def _identity(gpu: Gpu, source: Path) -> dict[str, Any]:
    made_from = {
        "weights_sha256": published_card(source).weights_sha256,
        "precision": Export.read(source).precision,
    }
    return gpu.fits | made_from


def _drop_if_stale(gpu: Gpu, source: Path, model: Path) -> None:
    """After a change of GPU, of TensorRT or of the source's numbering, a model's engines are all rebuilt."""

    def fits(number: int) -> bool:
        origin, record = source / str(number), read_json(model / str(number) / ENGINE_FILE)
        return origin.exists() and _identity(gpu, origin).items() <= record.items()

    if not all(map(fits, versions(model)[-2:])):
        shutil.rmtree(model)
    if not model.exists():
        shutil.rmtree(model.with_name(model.name + CARD_MODEL_SUFFIX), ignore_errors=True)


def _publish(gpu: Gpu, source: Path, output: Path) -> float:
    name, number, identity = source.parent.name, int(source.name), _identity(gpu, source)
    companion = name + CARD_MODEL_SUFFIX
    with staging(output) as scratch:
        plan = gpu.build(source, output / TIMING_FILE)
        error = _checked(gpu, plan, source)
        (staged := scratch / "version").mkdir()
        (staged / PLAN_FILE).write_bytes(plan)
        write_json(staged / ENGINE_FILE, identity | {"worst_error": error, "format_version": 1})
        for file in (CARD_FILE, EXPORT_FILE):
            shutil.copyfile(source / file, staged / file)
        if not (output / companion / source.name).exists():
            shutil.copytree(source.parents[1] / companion / source.name, scratch / "card")
            add_version(scratch / "card", output / companion, number, card_config(name))
        config = model_config(name, published_card(source).input, Export.read(source), "tensorrt")
        add_version(staged, output / name, number, config)
    return error


def _checked(gpu: Gpu, plan: bytes, source: Path) -> float:
    card, export, basis = published_card(source), Export.read(source), read_basis(source)
    reference = Reference.read(source)
    runs = [gpu.runner(plan, card.input.name, card.output.name)]
    if basis is not None:
        runs.append(expanded(gpu.runner(plan, card.input.name, COEFFICIENTS), basis))
    try:
        return reference.check(runs, (1, 7, usual_batch(export), export.max_batch_size))
    except CheckError as error:
        raise CheckError(f"{source}: the engine failed its check: {error}. It was not published.") from error


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        build_engines(sys.argv[1], sys.argv[2], print)
    except MetalithError as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(failure.exit_code)
