"""Gates with four parameters."""

import math

import pytest
import torch
from support import TNORMS

from lgn_lightning import LogicLayer
from lgn_lightning.nn.freezing import Freezer


def light(*arguments, **options):
    return LogicLayer(*arguments, parametrisation="truth_table", **options)


def test_the_product_interpolates_the_truth_table():
    layer, x = light(9, 40), torch.rand(17, 9)
    (a, b), entries = x[:, layer.wires].unbind(1), (0.5 + 0.5 * layer.weight.sin()).t()
    expected = entries[0] * (1 - a) * (1 - b) + entries[1] * (1 - a) * b + entries[2] * a * (1 - b) + entries[3] * a * b
    assert layer.weight.shape == (40, 4)
    torch.testing.assert_close(layer(x), expected)


@pytest.mark.parametrize("tnorm", TNORMS)
def test_a_certain_table_is_the_gate_of_that_number(tnorm):
    layer, plain, x = light(9, 16, tnorm), LogicLayer(9, 16, tnorm), torch.rand(17, 9)
    bits = torch.arange(16)[:, None] >> torch.tensor([3, 2, 1, 0]) & 1
    layer.weight.data = (bits - 0.5) * math.pi + 2 * math.pi * torch.randint(-3, 4, (16, 4))
    plain.weight.data, plain.wires = 99 * torch.eye(16), layer.wires
    assert layer.chosen_gates().tolist() == list(range(16))
    torch.testing.assert_close(layer.probabilities(), torch.eye(16))
    torch.testing.assert_close(layer(x), plain(x))


@pytest.mark.parametrize("init", ["residual_a", "residual_ab"])
def test_residual_starts_match_those_of_logits(init):
    layer, plain, x = light(9, 5, init=init), LogicLayer(9, 5, init=init), torch.rand(17, 9)
    plain.wires = layer.wires
    torch.testing.assert_close(layer(x), plain(x))


def test_frozen_gates_are_discrete_and_thaw_to_the_same_functions():
    layer, bits = light(9, 300), torch.rand(17, 9) < 0.5
    layer.weight.data *= 5
    chosen, freezer = layer.chosen_gates(), Freezer(layer)
    freezer.freeze(1)
    relaxed = layer(bits)
    assert not torch.autograd.grad(relaxed.sum(), layer.weight)[0].any()
    assert torch.equal(relaxed, layer.eval()(bits))
    freezer.thaw()
    assert torch.equal(layer.chosen_gates(), chosen)
    assert torch.autograd.grad(layer.train()(bits).sum(), layer.weight)[0].any()


def test_the_gumbel_sampler_is_refused():
    with pytest.raises(ValueError, match="16 logits"):
        light(2, 2, sampler="gumbel")
