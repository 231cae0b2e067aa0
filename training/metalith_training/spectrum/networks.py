"""The spectrum networks: cells (N, class + parameter) to (N, 4 F), as Re x, Im x, Re y, Im y."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from metalith_core.card import Card, TensorSpec
from metalith_core.errors import InputError
from metalith_core.library import Library
from metalith_core.spectra import Frequencies, interpolation
from metalith_training.spectrum.features import CanonicalFeatures


class SpectrumNetwork(nn.Module):
    def __init__(self, library: Library) -> None:
        super().__init__()
        self.library = library

    def on_grid(self, cells: Tensor, points: Tensor | slice) -> Tensor:
        """t at some of the band's grid points, (N, polarisation, real and imaginary, G)."""
        raise NotImplementedError

    def forward(self, cells: Tensor) -> Tensor:
        return self.on_grid(cells, slice(None)).flatten(1)

    def at(self, frequency_thz: Frequencies) -> Callable[[Tensor], Tensor]:
        """A differentiable map from cells to complex t (N, 2, F), which costs only those frequencies."""
        points, weights = map(torch.from_numpy, interpolation(self.library.frequency_thz, frequency_thz))

        def transmission(cells: Tensor) -> Tensor:
            t = self.on_grid(cells, points.to(cells.device)) @ weights.to(cells)
            return torch.complex(t[:, :, 0], t[:, :, 1])

        return transmission


class PublishedNetwork(SpectrumNetwork):
    """Xu et al.'s network: an input layer, 15 residual blocks of two layers, and three more layers."""

    def __init__(self, library: Library, width: int) -> None:
        super().__init__(library)
        self.first = nn.Linear(library.input_size, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width)) for _ in range(15)
        )
        # The paper puts a LeakyReLU last. It precedes the output layer, since half the outputs are negative.
        self.tail = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.LeakyReLU())
        self.last = nn.Linear(width, 4 * library.band.count)
        scale = [1.0] * len(library.classes) + [1 / library.period_um] * len(library.parameters)
        self.input_scale: Tensor
        self.register_buffer("input_scale", torch.tensor(scale), persistent=False)

    def _hidden(self, cells: Tensor) -> Tensor:
        hidden = self.first(cells * self.input_scale).relu()
        for block in self.blocks:
            hidden = (hidden + block(hidden)).relu()
        return self.tail(hidden)

    def forward(self, cells: Tensor) -> Tensor:
        return self.last(self._hidden(cells))

    def on_grid(self, cells: Tensor, points: Tensor | slice) -> Tensor:
        weight, bias = (
            tensor.unflatten(0, (4, -1))[:, points] for tensor in (self.last.weight, self.last.bias)
        )
        flat = nn.functional.linear(self._hidden(cells), weight.flatten(0, 1), bias.flatten())
        return flat.unflatten(1, (2, 2, -1))


class GatedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.value, self.out = (nn.Linear(width, width) for _ in range(3))

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.out(nn.functional.silu(self.gate(hidden)) * self.value(hidden))


class RationalNetwork(SpectrumNetwork):
    """A gated residual network that gives t as a ratio of two curves, each a sum of `rank` learned ones.

    A resonance is a zero of the denominator. It moves fast with the sizes, but the two curves change
    slowly, so they are far easier to learn than their ratio.
    """

    def __init__(self, library: Library, width: int, depth: int, rank: int) -> None:
        super().__init__(library)
        self.features = CanonicalFeatures(library)
        self.first = nn.Linear(self.features.count, width, bias=False)
        self.blocks = nn.Sequential(*(GatedBlock(width) for _ in range(depth)))
        self.last = nn.Linear(width, 2 * rank)
        # (numerator and denominator, rank, frequency, real and imaginary)
        self.basis = nn.Parameter(torch.randn(2, rank, library.band.count, 2) / rank)
        with torch.no_grad():
            self.last.bias[rank] = 1
            self.basis[1, 0] = torch.tensor([1.0, 0.0])

    def coefficients(self, cells: Tensor) -> Tensor:
        """The compact form, (N, 4 rank), that `metalith_core.spectra.expand` decodes."""
        hidden = self.first(self.features(cells).flatten(0, 1))
        return self.last(self.blocks(hidden)).reshape(-1, 2 * self.last.out_features)

    def on_grid(self, cells: Tensor, points: Tensor | slice) -> Tensor:
        basis = self.basis[:, :, points]
        above, below = self.coefficients(cells).unflatten(1, (2, 2, -1)).unbind(2)
        a, b, c, d = (
            above @ basis[0, ..., 0],
            above @ basis[0, ..., 1],
            below @ basis[1, ..., 0],
            below @ basis[1, ..., 1],
        )
        norm = c * c + d * d
        return torch.stack([(a * c + b * d) / norm, (b * c - a * d) / norm], dim=2)


NETWORKS = {"published": PublishedNetwork, "rational": RationalNetwork}
PUBLISHED_WIDTHS = {"base": 500, "medium": 2000, "large": 5000}


def spectrum_card(library: Library, network: dict[str, Any]) -> Card:
    """The card of an untrained network; `network` holds its name and its arguments."""
    tensors = TensorSpec("cells", (library.input_size,)), TensorSpec("spectrum", (4 * library.band.count,))
    return Card("spectrum", network, *tensors, library=library)


def build_spectrum_network(card: Card) -> SpectrumNetwork:
    arguments = dict(card.network)
    name = arguments.pop("name")
    if name not in NETWORKS:
        raise InputError(f"The card names a network {name!r}, which this release lacks. Upgrade Metalith.")
    return NETWORKS[name](card.cell_library, **arguments)
