"""Which cells a simulated data set holds. Each shard follows from the seed and its own name alone."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from metalith_core.cells import Cells
from metalith_core.library import Library
from metalith_training.spectrum.dataset import SPLITS

SHARD_CELLS = 128
EVEN_SHARDS = 4  # of a class's training cells; the later ones lean toward large pillars
LEAN = 0.8


@dataclass(frozen=True)
class Shard:
    split: str
    class_index: int
    number: int
    count: int

    @property
    def name(self) -> str:
        return f"{self.class_index:02d}-{self.number:04d}-{self.count}"

    def cells(self, library: Library, seed: int) -> Cells:
        """Held-out cells are independent and uniform over the design range. Training cells follow a Sobol
        sequence over the wider trained range, denser where pillars are large, since resonances crowd there.
        """
        used, stream = library.used[self.class_index], [seed, SPLITS.index(self.split), self.class_index]
        shares = np.zeros((self.count, len(used)))
        if self.split == "train":
            sobol = qmc.Sobol(int(used.sum()), seed=np.random.default_rng(stream))
            with warnings.catch_warnings(action="ignore"):  # that a last, short shard is no power of two
                points = (sobol.fast_forward(self.number * SHARD_CELLS) if self.number else sobol).random(
                    self.count
                )
            shares[:, used] = points if self.number < EVEN_SHARDS else points**LEAN
        else:
            shares[:, used] = np.random.default_rng([*stream, self.number]).random((self.count, used.sum()))
        low, high = (library.trained_um if self.split == "train" else library.design_um)[:, self.class_index]
        sizes = (low + shares * (high - low)).astype(np.float32)
        return Cells.of(library, np.full(self.count, self.class_index), sizes)


def plan(counts: Mapping[str, Mapping[int, int]]) -> list[Shard]:
    """Shards for {split: {class index: cells}}, in an order in which all classes grow together."""
    shards = [
        (
            split == "train",
            start / total,
            Shard(split, index, start // SHARD_CELLS, min(SHARD_CELLS, total - start)),
        )
        for split, by_class in counts.items()
        for index, total in by_class.items()
        for start in range(0, total, SHARD_CELLS)
    ]
    return [shard for *_, shard in sorted(shards, key=lambda entry: entry[:2])]
