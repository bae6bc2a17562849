"""The coefficient tables against the papers' definitions."""

import pytest
import torch
from support import TNORMS

from lgn_lightning import LogicLayer
from lgn_lightning.circuit import gates


def conjunction(tnorm):
    """With the paper's gradients: Zadeh's tie goes to the first operand, and Łukasiewicz's kink is flat."""
    return {
        "product": lambda a, b: a * b,
        "zadeh": lambda a, b: torch.where(a <= b, a, b),
        "lukasiewicz": lambda a, b: torch.where(a + b - 1 > 0, a + b - 1, 0 * a),
    }[tnorm]


def defined_gates(tnorm, a, b):
    both = conjunction(tnorm)
    only_a, only_b = both(a, 1 - b), both(1 - a, b)
    differ = torch.maximum(only_a, only_b) if tnorm == "zadeh" else only_a + only_b
    half = [0 * a, both(a, b), only_a, a + 0 * b, only_b, b + 0 * a, differ, 1 - both(1 - a, 1 - b)]
    return torch.stack([*half, *(1 - value for value in reversed(half))], 1)


def one_of_each_gate(tnorm):
    layer = LogicLayer(2, 16, tnorm)
    layer.weight.data = 200 * torch.eye(16)
    layer.wires[0], layer.wires[1] = 0, 1
    return layer


def test_a_gate_number_is_its_truth_table():
    named = {name: gates.TRUTH[number].tolist() for number, name in enumerate(gates.NAMES)}
    assert named["AND"] == [0, 0, 0, 1]
    assert named["A"] == [0, 0, 1, 1]
    assert named["B"] == [0, 1, 0, 1]
    assert named["XOR"] == [0, 1, 1, 0]
    assert named["A OR NOT B"] == [1, 0, 1, 1]


@pytest.mark.parametrize("tnorm", TNORMS)
def test_values_and_gradients_on_a_grid_full_of_ties(tnorm, device):
    grid = torch.cartesian_prod(*[torch.linspace(0, 1, 9)] * 2).to(device).requires_grad_()
    got, expected = one_of_each_gate(tnorm).to(device)(grid), defined_gates(tnorm, *grid.t())
    torch.testing.assert_close(got, expected)
    for gate in range(16):
        ours, theirs = (torch.autograd.grad(y[:, gate].sum(), grid, retain_graph=True)[0] for y in (got, expected))
        if tnorm == "zadeh" and gate in (6, 9):
            # The paper fixes no tie for XOR; this is our definition.
            a, b = grid.t()
            theirs = torch.autograd.grad((a - (a + b - 1).relu() + (b - a).relu()).sum(), grid)[0] * (
                1 if gate == 6 else -1
            )
        torch.testing.assert_close(ours, theirs, msg=f"gate {gate}")


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("training", [True, False])
def test_bits_give_the_truth_table(tnorm, training):
    corners = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=torch.bool)
    assert one_of_each_gate(tnorm).train(training)(corners).t().tolist() == gates.TRUTH.tolist()
