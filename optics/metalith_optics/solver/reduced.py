"""The layer's system projected on a few fields, and its quick solution at many frequencies."""

import math

import torch
from torch import Tensor

from metalith_optics.solver.weak_form import WeakForm

STRIDE, WINDOW = 3, 6  # nodes in a stretch of the sweep, and in its basis with the neighbours on each side


class FrequencyWeights:
    """The system at each of the wavenumbers `k`, as weights on a few matrices that do not depend on k."""

    def __init__(self, form: WeakForm, k: Tensor) -> None:
        self.k, complex_type = k, form.g.dtype.to_complex()
        faces = form.face_terms(k).permute(0, 2, 3, 1)
        scale = faces.abs().amax(dim=(0, 1, 2)).expand(faces.shape[1:]).flatten()
        scaled = faces.flatten(1) / scale
        # Harmonics of one radius have equal columns, so the decomposition needs each only once.
        parts = torch.cat([scaled.real, scaled.imag])
        distinct, which, counts = parts.unique(dim=1, return_inverse=True, return_counts=True)
        root = counts.to(parts).sqrt()
        _, values, vectors = torch.linalg.svd(distinct * root, full_matrices=False)
        vectors = (vectors[values > 2e-5] / root)[:, which]
        volume = [-(k**2) + 0j, k**0 + 0j, 1j * k**0][: 2 + form.lateral.is_complex()]
        self.faces = faces.to(complex_type)  # (frequency, parity, parity, vector)
        self.face_terms = (vectors * scale).to(form.g).unflatten(1, faces.shape[1:])
        self.volume = torch.stack(volume, dim=1).to(complex_type)  # on the identity and the stiffness's parts
        self.all = torch.cat([self.volume, (scaled @ vectors.T.to(scaled)).to(complex_type)], dim=1)
        self.to_t = (2j * k * form.layer.drive(k)).to(complex_type)


class ReducedSystem:
    """Unknowns run by column, then parity."""

    def __init__(self, form: WeakForm, weights: FrequencyWeights, capacity: int) -> None:
        cells, new = len(form.lateral), form.g.new_empty
        self.form, self.weights, self.columns = form, weights, 0
        # Each field of the basis, then the stiffness's real and imaginary parts applied to it.
        self.applied = new(cells, 2, capacity, weights.volume.shape[1], math.prod(form.shape))
        self.traces = new(cells, 2, 0, len(form.g))
        self.terms = new(cells, weights.all.shape[1], 0, 0)
        self.ports = form.g.new_tensor([[0.5, 0.5], [0.5, -0.5]])  # parity to (top, bottom)

    def extend(self, fields: Tensor, count: int) -> None:
        """Adds to each parity the `count` strongest directions of `fields` that the basis lacks."""
        form, start = self.form, self.columns
        old, fields = self.applied[:, :, :start, 0], fields.flatten(3)
        fields = fields - fields @ old.mT @ old
        power, directions = torch.linalg.eigh(torch.nan_to_num(fields @ fields.mT))
        power, directions = power[..., None, -count:], directions[..., -count:]
        real = power > 1e-6 * power[..., -1:] + 1e-30  # the others are rounding errors, and stay as zeros
        fields = (directions * torch.where(real, power.rsqrt(), 0)).mT @ fields
        fields = (fields - fields @ old.mT @ old).unflatten(3, form.shape)

        self.columns = stop = start + fields.shape[2]
        stiffness = form.stiffness(fields)
        parts = [stiffness.real, stiffness.imag] if stiffness.is_complex() else [stiffness]
        for term, applied in enumerate([fields, *parts]):
            self.applied[:, :, start:stop, term] = applied.flatten(3)
        volume = self.applied[:, :, start:stop].flatten(2, 3) @ self.applied[:, :, :stop, 0].mT
        volume = volume.unflatten(2, (stop - start, -1)).transpose(2, 3)
        volume[:, :, 0, :, start:].diagonal(dim1=2, dim2=3).add_(~real[:, :, 0])

        traces = (form.trace * fields).sum(dim=3)
        self.traces = torch.cat([self.traces, traces], dim=2)
        # (cell, old parity, term, new column, new parity, vector)
        weighted = self.weights.face_terms.transpose(0, 1)[:, :, None] * traces.transpose(1, 2)[:, None, None]
        on_faces = (weighted.flatten(2, 4) @ self.traces.mT).movedim(1, 3).flatten(2)

        self.terms = torch.nn.functional.pad(self.terms, (0, 2 * (stop - start)) * 2)
        rows = self.terms[:, :, 2 * start :]
        rows[:, volume.shape[2] :] = on_faces.unflatten(1, (-1, rows.shape[2]))
        for parity in (0, 1):
            rows[:, : volume.shape[2], parity::2, parity::2] = volume[:, parity]
        self.terms[:, :, : 2 * start, 2 * start :] = rows[..., : 2 * start].mT

    def _ports(self) -> Tensor:
        """The zero order on the top and bottom faces, (cell, unknown, face, polarisation)."""
        uniform = self.traces[:, :, :, None, self.form.layer.harmonics.uniform].transpose(1, 2)
        return (uniform * self.ports[..., None]).flatten(1, 2).to(self.weights.all)

    def solve(self, at: Tensor) -> tuple[Tensor, Tensor]:
        """Solves at the frequency indices `at`, (cell, T), lit from either face.

        Returns the unknowns (cell, T, unknown, face, polarisation) and t (cell, polarisation, T).
        """
        size, ports = 2 * self.columns, self._ports()[:, None]
        weights, terms = self.weights.all[at], self.terms.flatten(2)
        system = torch.complex(*(torch.cat([weights.real, weights.imag], dim=1) @ terms).chunk(2, dim=1))
        sources = ports.flatten(3).expand(-1, at.shape[1], -1, -1)
        unknowns = torch.linalg.solve_ex(system.unflatten(2, (size, size)).mT, sources)[0].unflatten(
            3, (2, -1)
        )
        return unknowns, (ports[..., 0, :] * unknowns[..., 1, :]).sum(dim=2).mT * self.weights.to_t[at][
            :, None
        ]

    def residual(self, at: Tensor) -> tuple[Tensor, Tensor]:
        """What the solutions at `at` leave of the full equations, and the largest error in t that it means.

        By reciprocity that error is about the product of the residuals for light from either side.
        """
        form, weights, unknowns = self.form, self.weights, self.solve(at)[0]
        mix = unknowns.flatten(3).mT.unflatten(3, (-1, 2)).movedim(4, 1)  # (cell, parity, T, source, column)
        traces = (mix.flatten(2, 3) @ self.traces.to(mix)).unflatten(2, mix.shape[2:4])
        faces = (weights.faces[at].movedim(1, 3)[..., None, :] * traces[:, None]).sum(dim=2)
        lit = faces[..., form.layer.harmonics.uniform].unflatten(3, (2, -1))
        lit -= self.ports[:, None, :, None, None] * torch.eye(lit.shape[-1]).to(form.g)

        def real_columns(values: Tensor) -> Tensor:
            values = values * weights.k[at].sqrt().to(form.g)[:, None, :, None, None]
            return torch.cat([values.real, values.imag], dim=3).flatten(2, 3)

        mix = (mix[..., None] * weights.volume[at][:, None, :, None, None]).flatten(4)
        field = real_columns(mix) @ self.applied[:, :, : self.columns].flatten(2, 3)
        field = field.unflatten(3, form.shape).addcmul_(form.trace, real_columns(faces)[..., None, :])
        energy = (field.square().flatten(3) @ form.compliance.flatten(1)[..., None]).sum(dim=1)
        error = energy.view(*at.shape, 4, -1).sum(dim=2) * (weights.to_t[at].abs() / weights.k[at])[..., None]
        return field, error.amax(dim=(1, 2)).to(form.g)

    def sweep(self) -> Tensor:
        """t at every frequency, (cell, polarisation, F).

        A long band is cut into stretches, each projected once more on the solutions at its nodes. The
        nodes move as the basis grows, so the difference of two sweeps shows this step's error too.
        """
        cells, count, columns, device = len(self.terms), len(self.weights.k), self.columns, self.terms.device
        stretches = 1 + columns // 4
        nodes = STRIDE * (stretches - 1) + WINDOW
        if count <= 2 * nodes:
            return self.solve(torch.arange(count, device=device).expand(cells, -1))[1]
        length = -(-count // stretches)
        at = (torch.arange(nodes, device=device) - 1) * length // STRIDE
        at[0], at[-2:] = length // 6, count - 1 - at.new_tensor([0, length // 6])
        at = at.clamp_max(count - 1)
        unknowns = self.solve(at.expand(cells, -1))[0]
        # (cell, polarisation, stretch, unknown, face and node)
        local = torch.linalg.qr(unknowns.unfold(1, WINDOW, STRIDE).movedim(4, 1).flatten(4)).Q
        stacked = torch.view_as_real(local.movedim(3, 1).contiguous()).flatten(2)
        applied = self.terms.flatten(1, 2) @ stacked
        applied = torch.view_as_complex(
            applied.view(cells, -1, 2 * columns, *local.shape[1:3], local.shape[-1], 2)
        )
        terms = local.mT @ applied.permute(0, 3, 4, 2, 1, 5).flatten(4)
        terms = terms.unflatten(4, (-1, local.shape[-1])).transpose(3, 4).flatten(4)
        every = torch.arange(stretches * length, device=device).clamp_max(count - 1).view(stretches, length)
        system = (self.weights.all[every] @ terms).unflatten(4, (local.shape[-1], -1))
        ports = local.mT @ self._ports().movedim(3, 1)[:, :, None]
        small = torch.linalg.solve_ex(system.mT, ports[:, :, :, None, :, 1:].expand(*system.shape[:5], 1))[0]
        return (small[..., 0] @ ports[..., :1]).flatten(2)[..., :count] * self.weights.to_t
