"""Learned wiring, and its course over a run."""

import copy
import math

import numpy as np
import pytest
import torch

from lgn_lightning import Circuit, GroupSum, ImageEncoder, LogicLayer, parameter_groups
from lgn_lightning.nn.architecture import assemble
from lgn_lightning.nn.rewiring import Rewirer


def learned(inputs, gates, **options):
    return LogicLayer(inputs, gates, wiring="learned", **options)


def fixed_like(layer, inputs, wires):
    plain = LogicLayer(inputs, layer.out_features, layer.tnorm, layer.sampler).to(wires.device)
    plain.load_state_dict({**layer.state_dict(), "wires": wires}, strict=False)
    return plain


def test_each_input_is_the_softmax_mean_of_its_candidates(device):
    layer = learned(30, 21, candidates=5, grad_factor=2).to(device)
    wiring, plain = layer.learned_wires, fixed_like(layer, 42, torch.arange(42, device=device).view(2, 21))
    x = torch.rand(37, 30, device=device, requires_grad=True)
    means = (x[:, wiring.candidates] * wiring.logits.softmax(1)).sum(2)
    (got, grad_x, grad_logits), expected = (
        (y, *torch.autograd.grad(y.square().sum(), [x, wiring.logits])) for y in (layer(x), plain(means))
    )
    torch.testing.assert_close((got, grad_x / 2, grad_logits), expected)


def test_the_gumbel_sampler_reads_one_wire_and_still_teaches_the_others(device):
    layer, bits = learned(30, 200, sampler="gumbel").to(device), torch.rand(64, 30, device=device) < 0.5
    outputs = []
    for version in (fixed_like(layer, 30, layer.wires), layer):
        torch.manual_seed(1)
        outputs.append(version(bits))
    assert torch.equal(*outputs)
    outputs[1].sum().backward()
    assert (layer.learned_wires.logits.grad != 0).all(1).any()


def test_eval_and_the_circuit_read_the_best_candidate():
    layer, bits = learned(30, 21), torch.rand(50, 30) < 0.5
    layer.learned_wires.logits.data[:, 3] = 9
    assert torch.equal(layer.wires, layer.learned_wires.candidates[:, 3].view(2, 21))
    expected = fixed_like(layer, 30, layer.wires).eval()(bits)
    assert torch.equal(layer.eval()(bits), expected)
    assert torch.equal(Circuit.from_module(torch.nn.Sequential(layer, GroupSum(21))).votes(bits).float(), expected)


def test_candidates_are_spread_evenly_and_never_outnumber_the_inputs():
    assert set(learned(100, 50, candidates=7).learned_wires.candidates.flatten().bincount().tolist()) == {7}
    assert learned(3, 4).learned_wires.candidates.sort(1).values.tolist() == [[0, 1, 2]] * 8


def test_replacing_candidates_keeps_the_chosen_wires():
    wiring = learned(1000, 50, candidates=8).learned_wires
    wiring.logits.data[:9] = 0
    before = copy.deepcopy(wiring)
    wiring.replace_weakest(0.25, torch.Generator().manual_seed(0))
    assert torch.equal(wiring.chosen(), before.chosen())
    replaced = wiring.logits != before.logits
    assert torch.equal(replaced[9:], before.logits.argsort(1).argsort(1)[9:] < 2)
    assert torch.equal(wiring.candidates[~replaced], before.candidates[~replaced])


def test_a_search_finds_wires_that_were_no_candidates_at_first():
    layer = learned(40, 16, candidates=4, init="residual_ab")
    network = torch.nn.Sequential(layer, GroupSum(2))
    layer.learned_wires.candidates.clamp_(min=2)
    optimizer, rewirer = torch.optim.Adam(parameter_groups(network), 0.03), Rewirer(network, 2000)
    for step in range(1, 2001):
        bits = torch.rand(32, 40) < 0.5
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(bits), (bits[:, 0] | bits[:, 1]).long()).backward()
        optimizer.step()
        rewirer.step(step)
    assert {0, 1} <= set(layer.wires.flatten().tolist())


@pytest.mark.parametrize("may_fix", [True, False])
def test_settled_wiring_computes_what_fixed_wiring_does(may_fix):
    layer, x = learned(30, 21), torch.rand(9, 30)
    wires, rewirer = layer.wires, Rewirer(layer, 10, may_fix=may_fix)
    assert [rewirer.step(step) for step in (9, 10, 11)] == [False, True, False]
    torch.testing.assert_close(layer(x), fixed_like(layer, 30, wires)(x))
    layer(x).sum().backward()
    assert (layer.learned_wires.logits.grad is None) == may_fix
    rewirer.finish()
    assert torch.equal(layer.wires, wires)
    assert layer.learned_wires.fixed is None
    assert layer.learned_wires.logits.max() < 30
    assert not Rewirer(layer, math.inf).step(1)


@pytest.mark.parametrize("kind", ["LogicLayer", "LutLayer"])
def test_on_an_image_a_models_first_layer_looks_for_neighbours(kind):
    image, layer = (5, 3, 20, 31), {"type": kind, "out_features": 3000, "wiring": "learned", "candidates": 8}
    first, second = (
        one.learned_wires for one in assemble([ImageEncoder(image[1:], 5), layer, layer, GroupSum(2)])[1:3]
    )

    def distances(wires, others):
        """In thresholds, rows and columns."""
        return abs(np.array(np.unravel_index(wires, image)) - np.unravel_index(others, image))[[0, 2, 3]]

    of_gates = first.candidates.view(-1, 3000, 8).numpy()
    assert distances(of_gates, of_gates[:1, :, :1]).max((1, 2, 3)).tolist() == [2, 6, 6]
    assert first.candidates.unique().numel() > 0.98 * math.prod(image)
    assert second.candidates.view(-1, 3000, 8).float().std((0, 2)).min() > 300

    before, chosen = first.logits.clone(), first.chosen()
    first.replace_weakest(0.25, torch.Generator().manual_seed(0))
    new = first.candidates[first.logits != before].view(-1, 3000, 2).numpy()
    is_near = (distances(new[1], chosen[0, :, None].numpy()).T <= [1, 3, 3]).all(-1)
    assert is_near.mean() == pytest.approx(0.75, abs=0.03) and torch.equal(first.chosen(), chosen)


def test_an_image_must_hold_the_inputs():
    with pytest.raises(ValueError, match="thresholds, colours, height, width"):
        learned(64, 10, image=(8, 8))
