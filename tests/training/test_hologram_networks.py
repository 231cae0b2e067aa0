from dataclasses import asdict

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import pixel_unshuffle

from metalith_optics.dipoles import CellErrors
from metalith_optics.hologram_chain import Chain
from metalith_training.hologram.consistency import Consistency, Distortion, count_cell_modes, count_modes
from metalith_training.hologram.data import make_pairs
from metalith_training.hologram.drawings import drawings
from metalith_training.hologram.networks import NETWORKS, for_real_cells, hologram_card
from metalith_training.hologram.task import IdealFields, pixel_loss
from metalith_training.hologram.twin import fit_twin
from metalith_training.trainer import new_network

CHAIN = Chain(size=16)
IMAGES = drawings(120, 16, np.random.default_rng(0))


def built(name, chain=CHAIN):
    return new_network(for_real_cells(hologram_card(name, chain, asdict(chain))), 0).eval()


def patches(images):
    return pixel_unshuffle(torch.as_tensor(images).float()[:, None], 2)


@pytest.mark.parametrize("name", NETWORKS)
def test_an_image_depends_on_neither_the_scale_nor_the_batch(name):
    network, fields = built(name), torch.from_numpy(make_pairs(CHAIN, IMAGES[:3], None).fields)[:, None]
    images = network(fields * torch.tensor([1e-20, 0, 1e20]).view(3, 1, 1, 1))
    assert images.shape == fields.shape and 0 <= images.min() <= images.max() <= 1
    assert not images[1].any()
    torch.testing.assert_close(
        images[::2], torch.cat([network(fields[:1]), network(fields[2:])]), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(("name", "sides"), [("redcnn", [26, 24, 22, 20, 22, 24, 26, 28]), ("cnn", [28] * 8)])
def test_the_published_layers_have_the_published_sizes(name, sides):
    network, seen = built(name, Chain()), []
    for layer in network.modules():
        if isinstance(layer, nn.AvgPool2d):
            layer.register_forward_hook(lambda _, __, output: seen.append(output.shape[-1]))
    network(torch.ones(1, 1, 28, 28))
    assert seen == sides


def test_skips_are_all_that_sets_redcnn_apart_from_edcnn():
    with_skips, without, field = built("redcnn"), built("edcnn"), torch.rand(1, 1, 16, 16)
    without.load_state_dict(with_skips.state_dict())
    assert not torch.allclose(with_skips.guesses(field)[0], without.guesses(field)[0])


def test_the_layers_of_optics_agree_with_the_chain():
    layer, t = Consistency(CHAIN, count_modes(CHAIN), 1), CHAIN.surface(IMAGES[:1])
    distortion = Distortion(CHAIN, count_cell_modes(CHAIN), 1)
    distortion.parabola.bias.data[4] = 0.5  # the phase turns with the amplitude
    ideal = layer.complex_field(patches(IMAGES[:1]))
    added = distortion(patches(IMAGES[:1]), torch.zeros(1, 1, 1, 1), layer)
    for made, cells in ((ideal, t), (ideal + added, t * (1 - 0.5j * (np.abs(t) - 0.6)))):
        field = CHAIN.complex_field(cells)
        wanted = torch.stack([layer.fold(patches(part)) for part in (field.real, field.imag)], dim=1)
        torch.testing.assert_close(made / made.norm(), wanted / wanted.norm(), atol=1e-3, rtol=0)
    fields = IdealFields(CHAIN)(torch.from_numpy(IMAGES[:1, None]), None)
    np.testing.assert_allclose(fields[:, 0], CHAIN.field(t), atol=1e-5)


def test_the_consistency_step_points_toward_the_true_image():
    layer, true = Consistency(CHAIN, count_modes(CHAIN), 1), patches(IMAGES[:1])
    field = layer.fold(patches(make_pairs(CHAIN, IMAGES[:1], None).fields))
    guess = 0.8 * true + 0.2 * patches(IMAGES[1:2])
    right, wrong = (layer(image, field / field.norm(), 0, None) for image in (true, guess))
    assert right.norm() < wrong.norm() / 10
    assert (wrong * (true - guess)).sum() > 0


def test_only_overshoot_past_black_and_white_is_free():
    images = torch.tensor([0, 1, 0.5])
    assert pixel_loss(torch.tensor([-1, 2, 0.5]), images) == 0
    assert pixel_loss(torch.tensor([0.3, 0.7, 2.0]), images) == pytest.approx(0.7)


def test_the_twin_makes_fields_nearer_the_real_ones_than_ideal_fields_are():
    pairs = make_pairs(CHAIN, IMAGES, CellErrors(amplitude_sigma=0.03, phase_sigma_deg=3, phase_bias_deg=120))
    twin, fresh = fit_twin(CHAIN, pairs[:80], 150), pairs[80:]
    made = twin(torch.from_numpy(fresh.images)[:, None], torch.Generator().manual_seed(0))[:, 0].numpy()
    ideal = make_pairs(CHAIN, fresh.images, None).fields
    assert np.abs(made - fresh.fields).mean() < 0.7 * np.abs(ideal - fresh.fields).mean()
