"""From encoded cells to what the resonant network sees: one canonical form for all equivalent cells."""

import numpy as np
import torch
from torch import Tensor, nn

from metalith_core.library import Library
from metalith_core.symmetry import Move, moves

# Sizes are ranked as whole numbers up to this, which even TF32 multiplies exactly. So every runtime
# picks the same form of a cell.
RANKING_STEPS = 1000


def _forms(library: Library, class_index: int, polarization: int) -> tuple[tuple[int, int], list[Move]]:
    """The lowest (polarisation, class) that symmetry turns this one into, and the moves that do so."""

    def reached(move: Move) -> tuple[int, int]:
        return polarization ^ move.swaps_polarizations, move.target

    task = min(map(reached, moves(library, class_index)))
    return task, [move for move in moves(library, class_index) if reached(move) == task]


class CanonicalFeatures(nn.Module):
    """(N, class + parameter) to (N, 2, count): for each polarisation, its task and that task's sizes.

    A task is a class under one polarisation; y on a cell is x on its transpose, where the library says
    so. Each task has inputs of its own, scaled to ±1, in the arrangement that puts large shapes last.
    """

    rank: Tensor
    tie_break: Tensor
    source: Tensor
    scale: Tensor
    offset: Tensor
    polarization_row: Tensor

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.classes, parameters = library.used.shape
        self.steps_per_um = RANKING_STEPS / float(library.trained_um.max())
        forms = {(c, p): _forms(library, c, p) for c in range(self.classes) for p in (0, 1)}
        start, self.count = {}, 0
        for task in sorted({task for task, _ in forms.values()}):
            start[task] = self.count
            self.count += 1 + int(library.used[task[1]].sum())
        self.choices = max(len(options) for _, options in forms.values())

        rank = np.zeros((self.classes, parameters, 2, self.choices))
        source, scale, offset = np.zeros((3, self.classes, 2, self.choices, self.count))
        for (c, p), (task, options) in forms.items():
            used = np.flatnonzero(library.used[task[1]])
            low, high = library.trained_um[:, task[1], used]
            half_range = np.where(high > low, (high - low) / 2, 1)
            slots = start[task] + 1 + np.arange(len(used))
            offset[c, p, :, start[task]] = 1
            offset[c, p, :, slots] = (-(low + high) / 2 / half_range)[:, None]
            scale[c, p, :, slots] = 1 / half_range[:, None]
            for choice in range(self.choices):
                take = np.array(options[choice % len(options)].take)[used]
                source[c, p, choice, slots] = take
                rank[c, take, p, choice] = np.arange(len(used)) // 2

        tables = {
            "rank": rank.reshape(self.classes * parameters, -1) * self.choices,
            "tie_break": -np.arange(self.choices),
            "scale": scale.reshape(-1, self.count),
            "offset": offset.reshape(-1, self.count),
        }
        indices = {
            "source": source.reshape(-1, self.count),
            "polarization_row": np.arange(2) * self.choices,
        }
        for dtype, group in ((torch.float32, tables), (torch.int64, indices)):
            for name, table in group.items():
                self.register_buffer(name, torch.tensor(table, dtype=dtype), persistent=False)

    def forward(self, cells: Tensor) -> Tensor:
        one_hot, sizes = cells[:, : self.classes], cells[:, self.classes :]
        with torch.autocast(cells.device.type, enabled=False):
            steps = (sizes.detach() * self.steps_per_um).round()
            scores = (one_hot.detach()[:, :, None] * steps[:, None, :]).flatten(1) @ self.rank
        choice = (scores.unflatten(1, (2, self.choices)) + self.tie_break).argmax(dim=2)
        row = one_hot.argmax(dim=1, keepdim=True) * (2 * self.choices) + self.polarization_row + choice
        source, scale, offset = (
            nn.functional.embedding(row, table) for table in (self.source, self.scale, self.offset)
        )
        return sizes.gather(1, source.flatten(1)).unflatten(1, (2, self.count)) * scale + offset
