"""Trains many seeds of a tiny network as one wide network, in about the time of a single run.

No wire crosses from one seed's gates to another's, and Adam treats each logit alone, so each seed trains as it would by
itself. They share only the order of the batches.
"""

from itertools import chain, islice, repeat
from typing import Any

import torch
from torch import Tensor, nn

from lgn_lightning import GraphedStep, GroupSum, LogicLayer, LogicSequential
from lgn_lightning.callbacks.schedules import interpolate


def joined(networks: list[Any]) -> LogicSequential:
    """Of networks of one shape, each its layers and a `GroupSum`. The scores of each follow those of the one before."""
    *by_depth, heads = zip(*networks, strict=True)
    layers = []
    for depth, own in enumerate(by_depth):
        inputs = own[0].in_features
        sizes = {"in_features": inputs * (len(own) if depth else 1), "out_features": own[0].out_features * len(own)}
        layer = LogicLayer(**own[0].settings() | sizes | {"wiring": "random"})
        layer.weight.data = torch.cat([one.weight.data for one in own])
        layer.wires.copy_(torch.cat([one.wires + bool(depth) * place * inputs for place, one in enumerate(own)], 1))
        layers.append(layer)
    return LogicSequential(*layers, GroupSum(heads[0].classes * len(heads), heads[0].tau))


def accuracies(model: Any, data: Any, steps: int, seeds: int) -> list[float]:
    """On the test rows, of each seed's last circuit under this model's settings, which must not sample or freeze."""
    networks, classes = [], len(data.classes)
    for seed in range(seeds):
        torch.manual_seed(seed)
        model.build(data)
        networks.append(model.network[1:])
    network, rate = joined(networks), model.hparams["lr"]
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=model.hparams["weight_decay"], fused=True)

    def loss(scores: Tensor, labels: Tensor) -> Tensor:
        by_seed = scores.view(len(scores), seeds, classes).transpose(1, 2)
        return seeds * nn.functional.cross_entropy(by_seed, labels[:, None].expand(-1, seeds))

    step, batches = GraphedStep(network, optimizer, loss), chain.from_iterable(repeat(data.train_dataloader()))
    for number, (rows, labels) in enumerate(islice(batches, steps)):
        optimizer.param_groups[0]["lr"] = rate * interpolate(model.learning_rate_curve(), 1, 0, number / steps)
        step(model.encoder(rows), labels)
    rows, labels = data.splits["test"].take(slice(None))
    with torch.no_grad():
        decided = network.eval()(model.encoder(rows)).view(len(rows), seeds, classes).argmax(2)
    return (decided == labels[:, None]).double().mean(0).tolist()
