"""The classical RCWA solve, by the layer's eigenmodes: exact along z, and the judge of the fast solve."""

import torch
from torch import Tensor

from metalith_optics.solver.layer import Layer


def face_fields(layer: Layer, k: float) -> Tensor:
    """The lateral field on the top and bottom faces, (cell, 2, vector, polarisation), for a unit wave."""
    harmonics, device = layer.harmonics, layer.lateral.device
    g, tm = torch.as_tensor(harmonics.g, device=device), harmonics.tm
    # Maxwell's equations along z are e' = i a h and h' = i b e.
    a = k * torch.eye(len(g), device=device).to(layer.lateral).repeat(len(layer.lateral), 1, 1)
    a[:, :tm, :tm] -= g[:tm, None] * torch.linalg.inv(layer.normal)[:, :tm, :tm] * g[:tm] / k
    b = k * layer.lateral - torch.diag(torch.cat([0 * g[:tm], g[tm:] ** 2 / k]))
    squared, e = torch.linalg.eig(a @ b)
    q = squared.sqrt()[:, None]
    q = torch.where(q.imag < 0, -q, q)
    h, across = b.to(e) @ e / q, torch.exp(1j * q * layer.height)

    above, below = (1j / k * layer.half_spaces(torch.tensor(k, dtype=g.dtype, device=device)))[..., None]
    # The unknowns are the rising modes at the bottom face and the falling modes at the top face.
    top = torch.cat([(h - above * e) * across, -h - above * e], dim=2)
    bottom = torch.cat([h + below * e, (below * e - h) * across], dim=2)
    incoming = 2 * below * torch.eye(len(g), device=device)[:, harmonics.uniform]
    source = torch.cat([torch.zeros_like(incoming), incoming]).expand(len(e), -1, -1)
    rising, falling = torch.linalg.solve(torch.cat([top, bottom], dim=1), source).chunk(2, dim=1)
    return torch.stack([e @ (across.mT * rising + falling), e @ (rising + across.mT * falling)], dim=1)


def transmission(layer: Layer, k: Tensor) -> Tensor:
    """t as (cell, polarisation, frequency)."""
    tops = [face_fields(layer, value)[:, 0, layer.harmonics.uniform] for value in k.tolist()]
    return torch.stack([top.diagonal(dim1=1, dim2=2) for top in tops], dim=2) * layer.drive(k)
