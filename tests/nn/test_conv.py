"""LogicConv2d and OrPool2d, against torch's unfold and max_pool2d."""

import copy

import pytest
import torch
from torch.nn import functional

from lgn_lightning import Circuit, GroupSum, ImageEncoder, LogicClassifier, LogicConv2d, LogicSequential, OrPool2d
from lgn_lightning.export import c_files


def expected_value(layer, images):
    """Under the product T-norm, a gate's output is the chance that a drawn function is true on drawn bits."""
    window, kernels = layer.window, layer.out_shape[0]
    nodes = list(functional.unfold(images, window.size, 1, window.padding, window.stride)[:, layer.wires].unbind(2))
    for chances in layer.weight.softmax(1).view(kernels, -1, 16, 1).unbind(1):
        a, b, *nodes = nodes
        rows = [(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b]
        nodes.append(sum(chances[:, g] * rows[row] for g in range(16) for row in range(4) if g >> (3 - row) & 1))
    return nodes[0].unflatten(2, layer.out_shape[1:])


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 1, 0), ((2, 3), (2, 1), (0, 2)), (1, 3, 1)])
def test_values_and_gradients(depth, size, stride, padding, device):
    layer = LogicConv2d((4, 6, 7), 6, size, depth, stride, padding, init="gaussian").to(device)
    images = torch.rand(19, 4, 6, 7, device=device, requires_grad=True)
    results = [
        (y, *torch.autograd.grad(y.square().sum(), [images, layer.weight]))
        for y in (layer(images), expected_value(layer, images))
    ]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    assert torch.equal(layer(images.flatten(1)), results[0][0])
    assert torch.equal(layer(images[0]), results[0][0][0])
    assert layer(images[:0]).shape == (0, *layer.out_shape)


@pytest.mark.parametrize("arguments", [(2,), (3, 2, 1), ((1, 3), (2, 1), (0, 1)), (7,)])
def test_pooling_alone_and_fused(arguments, device):
    conv, pool = LogicConv2d((2, 9, 9), 3, init="gaussian").to(device), OrPool2d(*arguments)
    images = torch.rand(21, 2, 9, 9, device=device, requires_grad=True)
    results = [
        (y, *torch.autograd.grad(y.square().sum(), [images, conv.weight]))
        for y in (
            functional.max_pool2d(conv(images), *arguments),
            pool(conv(images)),
            LogicSequential(conv, pool)(images),
        )
    ]
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("arguments", [(1, 2), (2,), (2, 2, 1), (3, 2, 1), ((1, 3), (2, 1), (0, 1)), (5,)])
def test_the_circuit_equals_eval(arguments):
    conv = LogicConv2d((2, 11, 11), 5, padding=1, init="gaussian")
    network = LogicSequential(ImageEncoder((11, 11), 2), conv, OrPool2d(*arguments), torch.nn.Flatten())
    images = torch.randint(256, (40, 11, 11), dtype=torch.uint8)
    bits = network.eval()(images)
    assert torch.equal(Circuit.from_module(network.append(GroupSum(bits.shape[1]))).predict_votes(images), bits.int())


def test_kernels_read_a_few_channels_of_their_group():
    layer = LogicConv2d((12, 5, 5), 30, groups=3)
    channels = layer.wires // 9
    assert torch.equal(channels // 4, torch.arange(3).repeat_interleave(80).view(30, 8))
    assert {len(set(row)) for row in channels.tolist()} == {2}
    assert {len(set(row)) for row in layer.wires.tolist()} == {8}
    assert set(channels.flatten().bincount().tolist()) == {20}
    assert len(layer.wires.unique(dim=0)) == 30


def test_the_c_file_does_not_grow_with_the_image():
    def source(side):
        torch.manual_seed(0)
        first = LogicConv2d((1, side, side), 8, padding=1, init="gaussian")
        second = LogicConv2d((8, side // 2, side // 2), 8, padding=1, init="gaussian")
        network = LogicSequential(
            first, OrPool2d(), second, OrPool2d(), OrPool2d(1, side), torch.nn.Flatten(), GroupSum(2)
        )
        return c_files(Circuit.from_module(network))["model.c"]

    assert len(source(96)) < 1.1 * len(source(8))


@pytest.mark.parametrize("batch", [1, 9, 40, 100, 300])
def test_results_do_not_depend_on_the_threads(batch):
    network = LogicSequential(LogicConv2d((2, 12, 12), 9), OrPool2d(), LogicConv2d((9, 5, 5), 50, init="gaussian"))
    images, before, results = torch.rand(batch, 2, 12, 12), torch.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append(torch.autograd.grad(network(images).square().sum(), list(network.parameters())))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_an_edited_wire_never_reaches_a_kernel():
    layer = LogicConv2d((2, 4, 4), 3)
    copy.deepcopy(layer)(torch.rand(2, 32))
    layer.wires[1, 2] = 18
    with pytest.raises(RuntimeError, match="reads input 18 of 18"):
        layer(torch.rand(2, 32))


def described(*layers):
    return LogicClassifier(layers=list(layers), encoder=ImageEncoder((4, 4)), classes=2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LogicConv2d(3, 4), "in_shape"),
        (lambda: LogicConv2d((1, 2, 2), 4), "does not fit"),
        (lambda: LogicConv2d((1, 4, 4), 4, depth=5), "depth"),
        (lambda: LogicConv2d((1, 4, 4), 4, (1, 2, 3)), "kernel_size"),
        (lambda: LogicConv2d((3, 4, 4), 4, groups=2), "groups"),
        (lambda: LogicConv2d((1, 9000, 9000), 4), "gates at all positions"),
        (lambda: LogicConv2d((1, 4, 4), 4)(torch.rand(2, 4, 4, 1)), r"\[..., 1, 4, 4\]"),
        (lambda: OrPool2d(17), "kernel_size"),
        (lambda: OrPool2d(2, padding=2), "padding"),
        (lambda: OrPool2d(3)(torch.rand(1, 2, 2)), "does not fit"),
        (lambda: OrPool2d()(torch.rand(4, 16)), "channels, height, width"),
        (lambda: described(LogicConv2d((4, 2, 2), 2, 1)), r"takes the shape \[4, 2, 2\], but gets \[1, 4, 4\]"),
        (lambda: described({"type": "LogicLayer", "out_features": 4}, {"type": "OrPool2d"}), "must follow"),
        (lambda: described({"type": "LogicConv2d", "out_channels": 2, "colour": 1}), "colour"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
