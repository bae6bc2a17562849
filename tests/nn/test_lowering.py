"""A traced circuit is the module in eval(), or the module is refused by name."""

import importlib.util
import os

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from lgn_lightning import Circuit, GroupSum, ImageEncoder, LogicConv2d, LogicLayer, OrPool2d
from lgn_lightning.export import CompiledC
from lgn_lightning.nn import from_torchlogix


class Net(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.a, self.b, self.wide = LogicLayer(32, 32), LogicLayer(32, 32), LogicLayer(64, 32)
        self.small, self.conv = LogicLayer(8, 8), LogicConv2d((2, 4, 4), 2, padding=1, init="gaussian")
        self.body, self.head, self.drop = body, GroupSum(2, 3), nn.Dropout()

    def forward(self, x):
        return self.head(self.body(self, x))


def images(x):
    return x.reshape(-1, 2, 4, 4)


FOLLOWED = {
    "a skip": lambda net, x: net.wide(torch.cat([x, net.b(net.a(x))], 1)),
    "votes from two layers": lambda net, x: torch.cat([(y := net.a(x))[:, :9], net.b(y), x[:, 3:4]], dim=-1),
    "slices": lambda net, x: net.small(net.a(x)[:, 1::4])[..., 2:],
    "indices": lambda net, x: net.b(net.a(x)[:, torch.arange(32) * 5 % 31]),
    "chunks": lambda net, x: torch.stack([net.small(part) for part in net.a(x).chunk(4, 1)], 2).flatten(1),
    "a shared layer": lambda net, x: net.small(x.view(-1, 8)).reshape(len(x), -1),
    "a layer twice": lambda net, x: net.a(net.a(x)),
    "permute and flip": lambda net, x: net.conv(images(net.a(x)).permute(0, 1, 3, 2).flip(1, 2)).flatten(1),
    "Unflatten": lambda net, x: net.conv(nn.Unflatten(1, (2, 4, 4))(x)).flatten(1),
    "inverses": lambda net, x: 1 - net.b((~(1.0 - net.a(x)).bool()).float()),
    "constants": lambda net, x: net.b(torch.cat([functional.pad(net.a(x)[:, 4:], (1, 1)), x.new_ones(len(x), 2)], 1)),
    "MaxPool2d": lambda net, x: nn.MaxPool2d(3, 2, 1)(net.conv(x)).flatten(1),
    "a pool over the edge": lambda net, x: functional.max_pool2d(net.conv(x), 3, 2, ceil_mode=True).flatten(1),
    "logic between branches": lambda net, x: torch.maximum(net.a(x) * net.b(x), x.roll(1, 1)),
    "dropout": lambda net, x: net.b(net.drop(net.a(x)).contiguous()),
    "a convolution before a skip": lambda net, x: net.wide(torch.cat([net.conv(x).flatten(1), x], 1)),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_what_moves_bits_about_is_followed(name, device):
    net, bits = Net(FOLLOWED[name]).to(device), (torch.rand(500, 32) < 0.4).float().to(device)
    circuit = Circuit.from_module(net, example=bits[:1])
    assert all(part.training for part in net.modules())
    assert type(net.a) is LogicLayer
    expected = (3 * net.eval()(bits)).round().int()
    assert torch.equal(circuit.votes(bits), expected)
    assert CompiledC(circuit, 64, ["-O0"]).run(bits.cpu().numpy())[0].tolist() == expected.tolist()


def test_an_unflatten_of_its_own_gives_the_pool_its_own_shape():
    net = nn.Sequential(ImageEncoder((4, 8)), LogicConv2d((1, 4, 8), 1, 1, init="gaussian"), nn.Flatten())
    net.extend([nn.Unflatten(1, (2, 4, 4)), OrPool2d(), nn.Flatten(), GroupSum(8)])
    pixels = torch.randint(256, (200, 4, 8), dtype=torch.uint8)
    assert torch.equal(Circuit.from_module(net).predict_votes(pixels), net.eval()(pixels).int())


class Inverting(LogicLayer):
    def forward(self, x):
        return 1 - super().forward(x.flip(1))


def test_a_subclasss_forward_and_hooks_are_followed():
    net, bits, watched = nn.Sequential(Inverting(9, 20), LogicLayer(20, 20), GroupSum(4)), torch.rand(99, 9) < 0.5, []
    net[1].register_forward_hook(lambda module, inputs, output: output.roll(3, 1))
    net[1].register_forward_pre_hook(lambda module, inputs: watched.append(inputs[0].mean().item()))
    assert torch.equal(Circuit.from_module(net).votes(bits), net.eval()(bits.float()).int())
    assert all(0 < mean < 1 for mean in watched)


def test_scores_may_be_scaled_normalised_and_come_with_other_outputs():
    class Mine(Net):
        def forward(self, x):
            return {"hidden": x.sum(), "scores": (super().forward(x) / 2).log_softmax(-1)}

    net, bits = Mine(lambda net, x: net.a(x)), (torch.rand(9, 32) < 0.5).float()
    probabilities = Circuit.from_module(net, example=bits).predict_proba(bits)
    torch.testing.assert_close(probabilities.float(), net.eval()(bits)["scores"].exp())


class Lying(LogicLayer):
    def forward(self, x):
        return 1 - super().forward(x)

    def to_stages(self):
        return super().to_stages()


class Doubling(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Mirroring(nn.Sequential):
    def forward(self, x):
        return super().forward(x.flip(-1))


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([LogicLayer(4, 4), nn.Tanh(), GroupSum(2)], r"layer 1 \(Tanh\) uses `tanh`"),
        ([LogicLayer(4, 4), nn.ReLU(inplace=True), GroupSum(2)], r"layer 1 \(ReLU\)"),
        ([Doubling(LogicLayer(4, 4)), GroupSum(2)], r"layer 0 \(Doubling\) uses `add`"),
        ([Lying(4, 4), GroupSum(2)], r"layer 0 \(Lying\) computes something else"),
        ([Mirroring(ImageEncoder((4, 4))), LogicLayer(16, 40), GroupSum(2)], "Sequential computes something else"),
        ([LogicLayer(4, 4), GroupSum(2), nn.Linear(2, 2)], r"layer 2 \(Linear\)"),
        ([LogicLayer(4, 4)], "GroupSum"),
        ([nn.Unflatten(1, (4,)), GroupSum(2)], "at least one layer"),
        ([nn.MaxPool2d(2), nn.Flatten(), LogicLayer(4, 4), GroupSum(2)], "example"),
        ([LogicLayer(4, 4), LogicLayer(5, 4), GroupSum(2)], r"layer 1 .* takes \[..., 5\]"),
    ],
)
def test_what_cannot_be_lowered_is_named(modules, message):
    with pytest.raises(ValueError, match=message):
        Circuit.from_module(nn.Sequential(*modules))


def edited(net, x):
    y = net.a(x).clone()
    y[:, 0] = 1
    return y


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda net, x: net.wide(torch.cat([x, x.roll(1, 0)], 1)), "samples mixed"),
        (lambda net, x: net.a(x).flip(0), "one row for each sample"),
        (edited, "Net uses `__setitem__`"),
        (lambda net, x: net.a(x) if len(x) < 9 else net.b(x), "computes something else"),
        (lambda net, x: functional.avg_pool2d(net.conv(x), 2).flatten(1), "avg_pool2d"),
        (lambda net, x: functional.pad(net.a(x), (1, 1), value=0.5), "pad"),
    ],
)
def test_what_a_circuit_cannot_do_is_refused(body, message):
    with pytest.raises(ValueError, match=message):
        Circuit.from_module(Net(body), example=torch.zeros(1, 32))


def test_a_compiled_module_lowers():
    net, bits = nn.Sequential(ImageEncoder((3, 3)), LogicLayer(9, 20), GroupSum(2)), np.ones((1, 9), np.uint8)
    assert Circuit.from_module(torch.compile(net)).predict(bits) == Circuit.from_module(net).predict(bits)


@pytest.fixture
def torchlogix():
    if not importlib.util.find_spec("torchlogix") and not os.environ.get("CI"):
        pytest.skip("needs torchlogix")
    return importlib.import_module("torchlogix.layers")


@pytest.mark.parametrize("parametrization", ["raw", "light"])
@pytest.mark.parametrize("connections", ["fixed", "learnable"])
def test_a_layer_from_torchlogix_computes_the_same(parametrization, connections, torchlogix):
    options = {"parametrization": parametrization, "parametrization_kwargs": {"temperature": 0.7}}
    theirs, x = torchlogix.LogicDense(20, 300, connections=connections, **options), torch.rand(50, 20)
    theirs.weight.data = 4 * torch.randn_like(theirs.weight)
    ours = from_torchlogix(theirs)
    theirs.connections.eval()
    torch.testing.assert_close(ours(x), theirs(x))
    assert torch.equal(ours.eval()(x.round()), theirs.eval()(x.round()))
    with pytest.raises(ValueError, match="raw or the light"):
        from_torchlogix(torchlogix.LogicDense(20, 30, parametrization="warp"))
