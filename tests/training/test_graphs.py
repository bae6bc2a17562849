"""Replayed steps against ordinary ones: as CUDA graphs on a GPU, and through a stand-in on the CPU."""

import copy
from collections import defaultdict

import graph_stand_in
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import GradientAccumulationScheduler, ModelCheckpoint
from torch import nn

from lgn_lightning import GraphedStep, GroupSum, ImageEncoder, LogicClassifier, LogicLayer, LogicSequential
from lgn_lightning.callbacks import AnnealBeta
from lgn_lightning.common import native
from lgn_lightning.data import ArrayDataModule
from lgn_lightning.nn import graphed_step


@pytest.fixture(autouse=True)
def captures(device, monkeypatch):
    """Grows by one with each capture."""
    if device.type == "cpu":
        monkeypatch.setattr(graphed_step, "graphs_work", lambda _: True)
    assert graphed_step.graphs_work(torch.empty(0, device=device).device)
    seen, capture = [], graphed_step.capture if device.type == "cuda" else graph_stand_in.capture
    monkeypatch.setattr(graphed_step, "capture", lambda step: seen.append(None) or capture(step))
    return seen


def assert_same(ours, theirs):
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=2e-3)


def loops(device, change=None, sampler="softmax"):
    """Trains by `GraphedStep` and by hand, with this change half way. Returns the former."""
    start = LogicSequential(LogicLayer(12, 40, sampler=sampler), LogicLayer(40, 40), GroupSum(2, 2)).to(device)
    rows, trained = torch.rand(12, 16, 12).to(device), []
    for is_graphed in (False, True):
        network, losses = copy.deepcopy(start), []
        optimizer = torch.optim.AdamW(network.parameters(), 0.05, fused=True)
        step = GraphedStep(network, optimizer)
        torch.manual_seed(1)
        for number, x in enumerate(rows):
            if number == 6 and change:
                with torch.no_grad():
                    change(network, optimizer)
            if is_graphed:
                losses.append(step(x, x[:, 0].round().long()))
                continue
            optimizer.zero_grad()
            losses.append(nn.functional.cross_entropy(network(x), x[:, 0].round().long()))
            losses[-1].backward()
            optimizer.step()
        trained.append((network, torch.stack(losses).detach()))
    assert_same(trained[1][0], trained[0][0])
    torch.testing.assert_close(trained[1][1], trained[0][1], rtol=0, atol=1e-4)
    return step


@pytest.mark.parametrize("sampler", ["softmax", "gumbel"])
def test_replays_train_as_ordinary_steps_do(sampler, device):
    assert loops(device, sampler=sampler).captures == 1


CHANGES = {
    "learning rate": (1, lambda _, optimizer: optimizer.param_groups[0].update(lr=0.2)),
    "zeroed gradients": (1, lambda _, optimizer: optimizer.zero_grad(set_to_none=False)),
    "edited weights": (1, lambda network, _: network[0].weight.mul_(-1)),
    "edited wires": (1, lambda network, _: network[1].wires.copy_(network[1].wires.flip(1))),
    "other wires": (2, lambda network, _: setattr(network[1], "wires", network[1].wires.flip(1))),
    "other weights": (2, lambda network, _: setattr(network[0].weight, "data", -network[0].weight)),
    "frozen gates": (2, lambda network, _: network[0].freeze(torch.arange(20))),
    "a fixed layer": (2, lambda network, _: network[0].requires_grad_(False)),
    "tau": (2, lambda network, _: setattr(network[2], "tau", 5.0)),
    "another module": (2, lambda network, _: network.__setitem__(2, GroupSum(2, 5))),
    "weight decay": (2, lambda _, optimizer: optimizer.param_groups[0].update(weight_decay=0.5)),
    "forgotten moments": (2, lambda _, optimizer: optimizer.state.clear()),
    "a new state": (2, lambda _, optimizer: setattr(optimizer, "state", defaultdict(dict))),
    "a hook on a module": (1, lambda network, _: network[0].register_forward_hook(lambda _, __, y: 1 - y)),
    "a hook on a weight": (1, lambda network, _: network[0].weight.register_hook(torch.neg)),
    "a foreign module": (1, lambda network, _: network.insert(1, nn.Tanh())),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_graph_never_outlives_what_it_recorded(change, device):
    count, apply = CHANGES[change]
    assert loops(device, apply).captures == count


def test_a_loss_that_cannot_be_recorded_still_trains_after_one_message(device, monkeypatch):
    monkeypatch.setattr(native, "_warned", set())
    network, x = (
        LogicSequential(LogicLayer(4, 8, sampler="gumbel"), GroupSum(2)).to(device),
        torch.rand(8, 4).to(device),
    )

    def loss(scores, labels):
        return nn.functional.cross_entropy(scores, labels) * (1 + labels.max().item())

    step = GraphedStep(network, torch.optim.Adam(network.parameters(), fused=True), loss)
    with pytest.warns(native.KernelsUnavailableWarning, match="CUDA graphs are off") as caught:
        for _ in range(6):
            step(x, x[:, 0].round().long())
    assert (len(caught), step.captures, int(step.optimizer.state[network[0].weight]["step"])) == (1, 0, 6)


def fit(device, cuda_graph, model=None, callbacks=(), resume=None, **settings):
    torch.manual_seed(0)
    images = torch.randint(256, (300, 6, 6), dtype=torch.uint8)
    data = ArrayDataModule(images, images[:, 0, 0] // 128, ImageEncoder((6, 6), 2), batch_size=16)
    model = LogicClassifier(**{"depth": 2, "width": 40, "lr": 0.03, **(model or {})}, cuda_graph=cuda_graph)
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    settings |= {"logger": False, "enable_checkpointing": saves, "enable_progress_bar": False}
    trainer = Trainer(accelerator=device.type, devices=1, callbacks=list(callbacks), **{"max_steps": 60, **settings})
    trainer.fit(model, data, ckpt_path=resume)
    return model


class DoubledGradients(Callback):
    def on_after_backward(self, trainer, pl_module):
        for weight in pl_module.parameters():
            weight.grad[::2] *= -2


CONVOLUTION = [
    {"type": "LogicConv2d", "out_channels": 4},
    {"type": "OrPool2d"},
    {"type": "LogicLayer", "out_features": 20},
]
FITS = {
    "plain": (1, lambda: {"model": {"freeze": 0}}),
    "freezing": (2, lambda: {"model": {"freeze": 0.5}}),
    "class weights": (1, lambda: {"model": {"class_weights": [1.0, 3.0], "freeze": 0}}),
    "annealed noise": (1, lambda: {"model": {"sampler": "gumbel"}, "callbacks": [AnnealBeta()]}),
    "convolution": (1, lambda: {"model": {"layers": CONVOLUTION, "depth": None, "width": None, "freeze": 0}}),
    "accumulation": (1, lambda: {"model": {"freeze": 0}, "callbacks": [GradientAccumulationScheduler({1: 3, 2: 1})]}),
    "clipping": (0, lambda: {"gradient_clip_val": 1e-6}),
    "a callback that edits gradients": (0, lambda: {"callbacks": [DoubledGradients()]}),
}


@pytest.mark.parametrize("case", FITS)
def test_a_fit_is_the_same_with_graphs(case, device, captures):
    count, settings = FITS[case]
    assert_same(fit(device, True, **settings()), fit(device, False, **settings()))
    assert len(captures) == count


def test_learned_wires_need_few_captures(device, captures, monkeypatch):
    settings = {"model": {"wiring": "learned", "candidates": 4, "freeze": 0.5}, "max_steps": 400}
    replayed = fit(device, True, **settings)
    assert 1 <= len(captures) <= 5
    # Wires turn on near ties, so the oracle must round as the graph does.
    monkeypatch.setattr(GraphedStep, "_capture", lambda *_: False)
    torch.testing.assert_close(replayed.state_dict(), fit(device, True, **settings).state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("model", [{"freeze": 0.5}, {"sampler": "gumbel"}])
def test_resuming_is_exact(model, device, tmp_path):
    whole = fit(device, True, model, [ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=45, save_top_k=-1)])
    resumed = fit(device, True, model, resume=tmp_path / "step=45.ckpt")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
