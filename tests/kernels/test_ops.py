"""The kernels as citizens of PyTorch."""

import pytest
import torch
from support import SAMPLERS, needs

from lgn_lightning import GraphedStep, GroupSum, LogicConv2d, LogicLayer, LogicSequential, LutLayer, OrPool2d
from lgn_lightning.kernels import ops, release_memory
from lgn_lightning.kernels.relaxations import COEFFICIENTS


def samples(device):
    def tensor(*shape):
        return torch.rand(*shape, device=device)

    table, wires = torch.tensor(COEFFICIENTS["zadeh"], device=device), torch.randint(5, (2, 6), device=device)
    noise = (tensor(()), tensor(()), torch.tensor(7, device=device))
    x, stack = tensor(5, 32), ([tensor(6, 16), table, None, *noise, tensor(6, 4), table, *[None] * 4], [wires] * 2)
    slides = [2, 3, 1, 1, 1, 1], [2, 2, 2, 2, 0, 0]
    return [
        (ops.choose, (tensor(6, 16), table, None, None, None, None)),
        (ops.choose, (tensor(6, 16), table, None, *noise)),
        (ops.choose_backward, (tensor(6, 7), tensor(6, 16), table, None, *noise)),
        (ops.discrete, (tensor(5, 20), tensor(6, 4), wires)),
        (ops.stack, (x, 32, *stack, 3, 0.5)),
        (ops.stack, (x[:, :20], 20, stack[0][:6], [wires], 0, 1.0)),
        (
            ops.stack_backward,
            (tensor(32, 3), x, ops.stack(x, 32, *stack, 3, 0.5)[:-1], *stack, 3, 0.5, [1, 2], True, False),
        ),
        (ops.choose, (tensor(6, 4), table, torch.arange(-1, 5, device=device).char(), None, None, None)),
        (ops.blend, (tensor(5, 20), 20, tensor(2, 6), wires, 0.1, False)),
        (ops.blend_backward, (tensor(2, 20), tensor(5, 20), tensor(2, 6), wires, 0.1, True, True)),
        (ops.blend_backward, (tensor(2, 20), tensor(5, 20), tensor(2, 6), wires, 0.1, True, False)),
        (ops.conv, (tensor(2, 5, 5, 20), tensor(3, 3, 7), wires.view(3, 4), *slides, False)),
        (ops.lookup, (tensor(5, 20), tensor(4, 8), wires.view(3, 4))),
        (ops.lookup_backward, (tensor(4, 20), tensor(12, 20), tensor(4, 8), None, 1.0, True)),
        (ops.group_sum, (tensor(6, 20), 20, 3, 0.5)),
        (ops.group_sum_backward, (tensor(20, 3), 2, 0.5, True)),
        (ops.pack, (tensor(5, 40) > 0.5,)),
    ]


def test_opcheck(device):
    for op, arguments in samples(device):
        assert set(torch.library.opcheck(op.registered, arguments).values()) == {"SUCCESS"}


@needs("c++")
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize(("container", "backend"), [(torch.nn.Sequential, "inductor"), (LogicSequential, "aot_eager")])
@pytest.mark.parametrize("slides", [False, True])
def test_compile_gives_the_eager_gradients_in_one_graph(slides, sampler, container, backend, device):
    layers = [LogicLayer(9, 30, sampler=sampler), LogicLayer(30, 30, "zadeh", sampler)]
    if slides:
        layers[0] = LogicLayer(8, 30, sampler=sampler, wiring="learned", candidates=4)
        layers.append(LutLayer(30, 30, 3, "random"))
        layers[:0] = [LogicConv2d((1, 3, 3), 2, 2, sampler=sampler), OrPool2d(2, 2, 1), torch.nn.Flatten()]
    network = container(*layers, GroupSum(3)).to(device)
    torch.compiler.reset()
    compiled = torch.compile(network, fullgraph=True, backend=backend)
    for batch in (20, 33):
        x, results = torch.rand(batch, 9, device=device) > 0.5, []
        for version in (network, compiled):
            torch.manual_seed(1)
            with torch._inductor.config.patch(fallback_random=True):
                results.append(torch.autograd.grad(version(x).logsumexp(1).sum(), list(network.parameters())))
        torch.testing.assert_close(*results)


@pytest.mark.parametrize(("dtype", "activations"), [(torch.bfloat16, torch.bfloat16), (torch.float16, torch.float32)])
def test_autocast(dtype, activations, device):
    layers = torch.nn.Sequential(LogicLayer(9, 600), LogicLayer(600, 600)).to(device)
    x = torch.rand(20, 9, device=device)
    with torch.autocast(device.type, dtype):
        hidden = layers(x)
        scores = GroupSum(2)(hidden)
    scores.sum().backward()
    assert (hidden.dtype, scores.dtype, layers[0].weight.grad.dtype) == (activations, torch.float32, torch.float32)
    torch.testing.assert_close(scores, GroupSum(2)(layers(x)), rtol=2**-8, atol=0)


@pytest.mark.parametrize("wire", [-1, 5, 2**40])
def test_a_wire_out_of_range_never_reaches_a_kernel(wire, device):
    layer = LogicLayer(5, 8).to(device)
    layer(torch.rand(3, 5, device=device))
    layer.wires[1, 2] = wire
    with pytest.raises(RuntimeError, match=f"reads input {wire} of 5"):
        layer(torch.rand(3, 5, device=device))


def test_edited_wires_take_effect_however_they_are_edited():
    layer, x = LogicLayer(5, 8), torch.rand(3, 5)
    layer(x)
    for edit in (
        lambda: layer.wires.data.copy_(layer.wires.flip(1)),
        lambda: layer.wires.fill_(1),
        lambda: layer.wires.data.fill_(2),
        lambda: setattr(layer, "wires", layer.wires * 0),
    ):
        edit()
        torch.testing.assert_close(layer(x), layer(x.double()).float())


def test_ops_refuse_tensors_that_do_not_fit():
    wires = torch.zeros(2, 6, dtype=torch.long)
    fitting = {"x": torch.rand(5, 20), "batch": 20, "logits": torch.rand(6, 16), "table": torch.rand(16, 4)}

    def run(x, batch, logits, table, wires=wires, groups=3):
        return torch.ops.lgn.stack(x, batch, [logits, table, *[None] * 4], [wires], groups, 1.0)

    assert run(**fitting)[-1].shape == (20, 3)
    for change in [
        {"batch": 21},
        {"logits": torch.rand(7, 16)},
        {"table": torch.rand(16, 5)},
        {"x": torch.rand(5, 20).double()},
        {"x": torch.zeros(5, 1, dtype=torch.int32), "batch": 33},
        {"wires": wires.int()},
        {"groups": 4},
    ]:
        with pytest.raises(RuntimeError):
            run(**fitting | change)


def test_pooled_buffers_are_not_shared_while_in_use():
    layer, x = LogicLayer(8, 4000), torch.rand(128, 8)
    with torch.no_grad():
        first = layer(x)
        kept = first.clone()
        layer(1 - x)
        release_memory()
        layer(1 - x)
    assert torch.equal(first, kept)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_cuda_graph_draws_fresh_noise_with_the_current_beta():
    network = LogicSequential(LogicLayer(9, 3000, sampler="gumbel"), GroupSum(3, 30)).cuda()
    graphed = GraphedStep(network, torch.optim.Adam(network.parameters(), 0.0, fused=True))
    x, labels = torch.rand(128, 9, device="cuda") > 0.5, torch.randint(3, (128,), device="cuda")
    assert len({graphed(x, labels).item() for _ in range(6)}) == 6
    network[0].beta_factor.zero_()
    torch.testing.assert_close(graphed(x, labels), torch.nn.functional.cross_entropy(network(x), labels))
    assert graphed.captures == 1
