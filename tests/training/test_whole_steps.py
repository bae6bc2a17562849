"""Steps that update the logits inside the backward pass, against torch's autograd and Adam."""

import copy

import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

from lgn_lightning import Circuit, GraphedStep, GroupSum, LogicConv2d, LogicLayer, LogicSequential, parameter_groups
from lgn_lightning.nn import WeightedSum
from lgn_lightning.nn.freezing import Freezer


def ordinary(network, optimizer, loss=cross_entropy):
    def step(x, *truth):
        optimizer.zero_grad()
        (found := loss(network(x), *truth)).backward()
        optimizer.step()
        return found.detach()

    return step


def dense(*widths, **settings):
    return [LogicLayer(a, b, **settings) for a, b in zip((16, *widths), widths, strict=False)]


def weighted(scores, labels, weights):
    return (cross_entropy(scores, labels, reduction="none") * weights).mean()


CASES = {
    "plain": lambda: {"layers": dense(50, 51, grad_factor=2)},
    "kinks": lambda: {"layers": dense(50, 51, tnorm="zadeh")},
    "angles": lambda: {"layers": dense(50, 51, parametrisation="truth_table")},
    "packed": lambda: {"layers": dense(50, 51, sampler="gumbel")},
    "a layer used twice": lambda: {"layers": [*dense(16) * 2, *dense(51)]},
    "a convolution first": lambda: {"layers": [LogicConv2d((1, 4, 4), 4, 3), nn.Flatten(), *dense(50, 51)]},
    "learned wires first": lambda: {"layers": [*dense(16, wiring="learned"), *dense(51)]},
    "a fixed layer between": lambda: {"layers": [*dense(16), dense(16)[0].requires_grad_(False), *dense(51)]},
    "another head": lambda: {"layers": dense(51), "head": WeightedSum(3, 2, bias=[1, 0, -2])},
    "ignored labels": lambda: {"layers": dense(51), "labels": torch.arange(37) % 4 - 103 * (torch.arange(37) % 4 > 2)},
    "soft labels": lambda: {"layers": dense(51), "labels": torch.rand(37, 3).softmax(1)},
    "weights": lambda: {"layers": dense(51), "loss": weighted, "others": [torch.rand(37)]},
    "a group for each layer": lambda: {"layers": dense(16, 51), "apart": True},
    "float64 input": lambda: {"layers": dense(51), "dtype": torch.float64},
}


@pytest.mark.parametrize("case", CASES)
def test_a_whole_step_is_an_ordinary_one(case, device):
    given, results = CASES[case](), []
    start = LogicSequential(*given["layers"], given.get("head", GroupSum(3, 2))).to(device)
    rows = (torch.rand(8, 37, 16) < 0.5).to(device, given.get("dtype", torch.bool))
    truth = [one.to(device) for one in (given.get("labels", torch.arange(37) % 3), *given.get("others", []))]
    for kind in (GraphedStep, ordinary):
        network = copy.deepcopy(start)
        groups = [{"params": [one], "lr": 0.02 * index} for index, one in enumerate(network.parameters(), 1)]
        groups = groups if given.get("apart") else parameter_groups(network)
        # A large epsilon, since Adam would otherwise magnify the rounding of a gradient near zero.
        optimizer = torch.optim.AdamW(groups, 0.05, eps=1e-4, fused=True)
        step = kind(network, optimizer, given.get("loss", cross_entropy))
        torch.manual_seed(1)
        results.append(([step(x, *truth) for x in rows], network.state_dict(), optimizer.state_dict()["state"]))
        assert (network[-2].weight.grad is None) == (kind is GraphedStep and "dtype" not in given)
    torch.testing.assert_close(*results, rtol=0, atol=1e-4)


def test_a_label_that_is_no_class_is_refused_and_changes_nothing():
    network = LogicSequential(*dense(51), GroupSum(3))
    before = network[0].weight.clone()
    with pytest.raises(IndexError, match="out of bounds"):
        GraphedStep(network, torch.optim.Adam(network.parameters(), fused=True))(
            torch.rand(2, 16), torch.tensor([0, 3])
        )
    assert torch.equal(network[0].weight, before)


def test_a_network_in_eval_is_not_passed_over_in_silence():
    network = LogicSequential(*dense(51), GroupSum(3)).eval()
    step = GraphedStep(network, torch.optim.Adam(network.parameters(), fused=True))
    with pytest.raises(RuntimeError, match="does not require grad"):
        step(torch.rand(2, 16), torch.tensor([0, 1]))


@pytest.mark.parametrize("tnorm, sampler", [("product", "softmax"), ("lukasiewicz", "softmax"), ("product", "gumbel")])
def test_every_shortcut_trains_to_the_same_accuracy(tnorm, sampler):
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    bits, scores = torch.cat([pixels > cut for cut in (3, 7, 11)], 1), []
    start = [LogicLayer(inputs, 6400, tnorm, sampler, "residual_ab") for inputs in (192, 6400)]
    for container, kind, rounds in [
        (nn.Sequential, ordinary, False),
        (LogicSequential, GraphedStep, False),
        (LogicSequential, GraphedStep, True),
    ]:
        network = container(*copy.deepcopy(start), GroupSum(10, 15))
        step, freezer = kind(network, torch.optim.Adam(network.parameters(), 0.1, fused=True)), Freezer(network)
        for number, rows in enumerate(torch.randint(1200, (240, 64), generator=torch.Generator().manual_seed(0))):
            freezer.freeze(min(number / 100 - 1, 1))
            with torch.autocast("cpu", enabled=rounds):
                step(bits[rows], labels[rows])
        scores.append((Circuit.from_module(network).predict_votes(bits[1200:]).argmax(1) == labels[1200:]).sum() / 597)
    assert min(scores) > 0.88 and max(scores) - min(scores) < 0.015
