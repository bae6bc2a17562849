"""Lookup tables that are trained by gradients."""

import itertools

import pytest
import torch

from lgn_lightning import Circuit, GroupSum, LogicLayer, LutLayer
from lgn_lightning.nn.freezing import Freezer


@pytest.mark.parametrize("fan_in", range(2, 7))
def test_the_relaxed_value_is_the_mean_over_all_cells(fan_in):
    layer, x = LutLayer(9, 5, fan_in, "random"), torch.rand(7, 9)
    cells = torch.tensor(list(itertools.product([False, True], repeat=fan_in)))
    own = x[:, layer.wires.t()][:, :, None]
    chances = torch.where(cells, own, 1 - own).prod(-1)
    torch.testing.assert_close(layer(x), (chances * (0.5 + 0.5 * layer.weight.sin())).sum(-1))


@pytest.mark.parametrize("init", ["residual_a", "gaussian"])
def test_two_inputs_are_a_four_parameter_gate(init):
    tables, gates = LutLayer(9, 20, 2, "random", init), LogicLayer(9, 20, parametrisation="truth_table")
    gates.load_state_dict(tables.state_dict())
    x = torch.rand(7, 9)
    torch.testing.assert_close(tables(x), gates(x))
    assert torch.equal(tables.eval()(x), gates.eval()(x))
    assert init == "gaussian" or torch.equal(tables(x), (x > 0.5)[:, tables.wires[0]].float())


@pytest.mark.parametrize("fan_in", [2, 5, 6])
@pytest.mark.parametrize("wiring", ["random", "learned"])
def test_eval_is_the_circuit_and_a_copy_takes_its_stage(fan_in, wiring):
    layer, other = (LutLayer(11, 12, fan_in, wiring, candidates=3).eval() for _ in range(2))
    bits = torch.rand(200, 11) < 0.5
    other.from_stages(layer.to_stages())
    assert layer(bits).tolist() == other(bits).tolist() == layer.to_stages()[0].apply(bits.numpy()).tolist()


def test_a_frozen_layer_is_its_circuit_and_thaws_to_the_same():
    network = torch.nn.Sequential(LutLayer(11, 30, 4, "random"), LutLayer(30, 12, 3, "random"), GroupSum(3))
    bits, freezer = torch.rand(50, 11) < 0.5, Freezer(network)
    votes = Circuit.from_module(network).votes(bits)
    freezer.freeze(1)
    network(bits).square().sum().backward()
    assert torch.equal(network(bits), votes.float()) and not network[0].weight.grad.any()
    network[0].weight.data.neg_()
    freezer.thaw()
    assert torch.equal(Circuit.from_module(network).votes(bits), votes)


@pytest.mark.parametrize("settings", [{"fan_in": 7}, {"fan_in": 1}, {"wiring": "unique"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        LutLayer(9, 9, **settings)
