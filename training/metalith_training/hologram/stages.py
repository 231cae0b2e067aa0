"""The two stages of training: on Rayleigh-Sommerfeld fields, then on a few fields of a real kind."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from metalith_core.card import Card
from metalith_core.files import PathLike
from metalith_optics.hologram_chain import Chain
from metalith_training.checkpoint import load_checkpoint
from metalith_training.hologram.drawings import drawings
from metalith_training.hologram.images import Images, load_images
from metalith_training.hologram.networks import hologram_card
from metalith_training.hologram.task import HologramTask, IdealFields, Pairs, mean_error
from metalith_training.trainer import Outcome, Recipe, new_network, train

BATCH_SIZE = 32
MOST_DRAWINGS = 80_000


def recipe(steps: int, seed: int, learning_rate: float = 5e-3) -> Recipe:
    fast_on_cpu = not torch.cuda.is_available() and torch.cpu._is_avx512_bf16_supported()
    return Recipe(
        steps,
        BATCH_SIZE,
        learning_rate,
        "muon",
        weight_decay=0.02,
        clip_norm=1.0,
        precision="bfloat16" if fast_on_cpu else "auto",
        seed=seed,
    )


def with_drawings(images: np.ndarray, count: int, seed: tuple[int, int]) -> np.ndarray:
    """`count` of the images, repeated or thinned evenly, and as many random drawings."""
    chosen = images[np.arange(count) * len(images) // count]
    return np.concatenate([chosen, drawings(count, images.shape[-1], np.random.default_rng(seed))])


def pool(images: np.ndarray, steps: int, seed: int) -> np.ndarray:
    return with_drawings(images, min(steps * BATCH_SIZE // 2, max(MOST_DRAWINGS, len(images))), (seed, 0))


def ideal_pairs(chain: Chain, images: np.ndarray) -> Pairs:
    return Pairs(chain.field(chain.surface(images)), images)


def ideal_task(chain: Chain, images: Images, steps: int, seed: int) -> HologramTask:
    validation = ideal_pairs(
        chain, with_drawings(images.validation, min(len(images.validation), 500), (seed, 1))
    )
    return HologramTask(validation, images=pool(images.training, steps, seed), make_fields=IdealFields(chain))
