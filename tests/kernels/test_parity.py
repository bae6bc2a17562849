"""Each fused kernel against its twin in float64, on every device at hand."""

import copy
from itertools import pairwise

import pytest
import torch
from support import SAMPLERS, TNORMS

from lgn_lightning import GraphedStep, GroupSum, LogicLayer, LogicSequential
from lgn_lightning.circuit.geometry import Sliding
from lgn_lightning.kernels import adam, functional, twin
from lgn_lightning.kernels.functional import Choice
from lgn_lightning.kernels.relaxations import COEFFICIENTS

FLOAT32, BFLOAT16 = 2**-23, 2**-8
# inputs, gates, batch
SHAPES = [
    (1, 1, 1),
    (3, 17, 5),
    (50, 7, 16),
    (33, 33, 100),
    (64, 64, 128),
    (101, 257, 33),
    (300, 300, 257),
    (2100, 2100, 128),
]


def assert_near(got, exact, precision, roundings, terms=1e-3):
    """Within so many roundings of the largest value, or of the terms that cancel to give it."""
    assert got.shape == exact.shape
    assert (got.double() - exact).abs().max() <= roundings * precision * exact.abs().max().clamp(min=terms)


def with_gradients(function, *inputs):
    inputs = [value.detach().requires_grad_() for value in inputs]
    output = function(*inputs)
    # Multiples of 1/8 are exact in every type.
    upstream = torch.randint(-8, 9, output.shape, generator=torch.Generator().manual_seed(1)).to(output) / 8
    return output, *torch.autograd.grad(output, inputs, upstream, allow_unused=True)


def table_of(tnorm, device):
    return torch.tensor(COEFFICIENTS[tnorm], device=device)


def test_the_kernels_are_what_runs(device):
    assert functional.has_kernels(device)
    assert (
        "Layers"
        in type(LogicLayer(2, 1).to(device)(torch.rand(2, 2, device=device)).grad_fn.next_functions[0][0]).__name__
    )


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("count", [1, 15, 16, 17, 1003])
@pytest.mark.parametrize("spread", [1, 30])
def test_softmax_choice(tnorm, count, spread, device):
    logits, table = spread * torch.randn(count, 16, device=device), table_of(tnorm, device)
    got = with_gradients(lambda values: functional.choose(Choice(values, table)), logits)
    exact = with_gradients(lambda values: twin.choose(values, table), logits.double())
    for ours, theirs in zip(got, exact, strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=16 * FLOAT32)


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("count", [1, 15, 17, 1003])
@pytest.mark.parametrize("scale", [0.0, 0.04, -3.0])
def test_gumbel_choice(tnorm, count, scale, device):
    logits, table = torch.randn(count, 16, device=device), table_of(tnorm, device)
    factor = torch.tensor(0.5, device=device)
    seed, scale = torch.randint(2**62, ()).to(device), torch.tensor(scale, device=device)
    got = with_gradients(
        lambda values, beta: functional.choose(Choice(values, table, None, beta, factor, seed)), logits, scale
    )
    exact = with_gradients(
        lambda values, beta: twin.choose(values, table, None, beta, factor, seed), logits.double(), scale.double()
    )
    assert torch.equal(got[0].double(), exact[0])
    assert_near(got[1], exact[1], FLOAT32, 64)
    torch.testing.assert_close(got[2].double(), exact[2], rtol=0, atol=64 * FLOAT32 * count**0.5)


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("count", [1, 15, 16, 17, 1003])
@pytest.mark.parametrize("spread", [1, 30])
def test_truth_table_choice(tnorm, count, spread, device):
    angles, table = spread * torch.randn(count, 4, device=device), table_of(tnorm, device)
    got = with_gradients(lambda values: functional.choose(Choice(values, table)), angles)
    exact = with_gradients(lambda values: twin.choose(values, table), angles.double())
    for ours, theirs in zip(got, exact, strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=16 * FLOAT32)


@pytest.mark.parametrize("parameters", [4, 16])
@pytest.mark.parametrize("count", [1, 17, 1003])
def test_frozen_gates_are_their_function_whatever_their_weights(parameters, count, device):
    weights, table = torch.randn(count, parameters, device=device), table_of("zadeh", device)
    frozen = torch.randint(-9, 16, (count,)).clamp(min=-1).char().to(device)
    frozen[500:600].clamp_(min=3)
    got = with_gradients(lambda values: functional.choose(Choice(values, table, frozen)), weights)
    free = with_gradients(lambda values: twin.choose(values, table), weights.double())
    exact = torch.where(frozen[:, None] < 0, free[0], table[frozen.long()]), free[1] * (frozen[:, None] < 0)
    for result in (got, with_gradients(lambda values: twin.choose(values, table, frozen), weights.double())):
        torch.testing.assert_close([part.double() for part in result], list(exact), rtol=0, atol=16 * FLOAT32)


def test_extreme_logits_stay_finite(device):
    logits = torch.tensor([[0.0] * 16, [-1e30] * 15 + [1e30], [-torch.inf] * 15 + [0.0]], device=device)
    table = table_of("product", device)
    output, gradient = with_gradients(lambda values: functional.choose(Choice(values, table)), logits)
    torch.testing.assert_close(output, torch.stack([table.mean(0), table[15], table[15]]))
    assert gradient.isfinite().all()


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize(("inputs", "count", "batch"), SHAPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("balanced", [True, False])
def test_dense(tnorm, inputs, count, batch, dtype, balanced, device):
    # Eighths put many inputs on a kink. Unbalanced wires leave some inputs unread, and give some gates one wire twice.
    x = (torch.randint(9, (inputs, batch)) / 8).to(device, dtype)
    wires = LogicLayer(inputs, count).wires if balanced else torch.randint(inputs, (2, count))
    if not balanced:
        wires[1, ::3] = wires[0, ::3]
    wires, logits, table = wires.to(device), torch.randn(count, 16, device=device), table_of(tnorm, device)

    def layer(x, logits):
        return functional.layer(x, Choice(logits, table), wires, 1.5)

    got, exact = with_gradients(layer, x, logits), with_gradients(layer, x.double(), logits.double())
    stored = (FLOAT32, 8) if dtype == torch.float32 else (BFLOAT16, 1)
    assert got[0].dtype == got[1].dtype == dtype
    assert_near(got[0], exact[0], *stored, terms=1)
    assert_near(got[1], exact[1], *stored, terms=1)
    assert_near(got[2], exact[2], FLOAT32, 32, terms=0.1)
    assert_near(with_gradients(lambda values: layer(x, values), logits)[1], exact[2], FLOAT32, 32, terms=0.1)


@pytest.mark.parametrize("tnorm", ["product", "zadeh"])
@pytest.mark.parametrize("widths", [[1, 3], [9, 45, 45, 45], [20, 70, 11, 31, 33]])
@pytest.mark.parametrize("batch", [1, 9, 16, 50])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("balanced", [True, False])
def test_stack(tnorm, widths, batch, dtype, balanced, device):
    # Single gates on bits stay exact in every type, so the kinks tie alike.
    x, table = (torch.rand(widths[0], batch) < 0.5).to(device, dtype), table_of(tnorm, device)
    wires = [LogicLayer(*pair).wires if balanced else torch.randint(pair[0], (2, pair[1])) for pair in pairwise(widths)]
    wires, logits = [one.to(device) for one in wires], [torch.randn(width, 16, device=device) for width in widths[1:]]
    noise = [torch.tensor(value, device=device) for value in (0.1, 1.0, 7)]

    def stack(x, *logits):
        layers = [(Choice(one, table, None, *noise), own, 2.0) for one, own in zip(logits, wires, strict=True)]
        return functional.stack(x, layers, 3, 0.25)

    got, exact = with_gradients(stack, x, *logits), with_gradients(stack, *(one.double() for one in (x, *logits)))
    assert torch.equal(got[0].double(), exact[0])
    for ours, theirs in zip(got[1:], exact[1:], strict=True):
        assert_near(ours, theirs, *((FLOAT32, 64) if dtype == torch.float32 else (BFLOAT16, 4)), terms=0.1)


@pytest.mark.parametrize(("dtype", "batch"), [(torch.float32, 99), (torch.bfloat16, 199), (torch.bfloat16, 250)])
def test_a_stack_too_large_for_the_caches(dtype, batch, device):
    network = LogicSequential(LogicLayer(9, 24_000), LogicLayer(24_000, 24_000), GroupSum(2, 100)).to(device)
    x = (torch.rand(batch, 9) < 0.5).to(device, dtype)
    results = []
    for version, rows in [(network, x), (copy.deepcopy(network).double(), x.double())]:
        scores = version(rows)
        results.append([scores, *torch.autograd.grad(scores[:, 0].square().sum(), list(version.parameters()))])
    for ours, theirs in zip(*results, strict=True):
        assert_near(ours, theirs, *((FLOAT32, 64) if dtype == torch.float32 else (BFLOAT16, 2)))


@pytest.mark.parametrize(
    ("inputs", "slots", "count", "batch"),
    [
        (1, 1, 1, 1),
        (3, 17, 5, 5),
        (50, 7, 3, 16),
        (33, 33, 16, 100),
        (64, 30, 7, 128),
        (101, 257, 32, 33),
        (9, 40, 4, 291),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("least", [0.0, 0.01])
def test_blend(inputs, slots, count, batch, dtype, least, device):
    x, candidates = torch.rand(inputs, batch).to(device, dtype), torch.randint(inputs, (slots, count)).to(device)
    weights = (3 * torch.randn(slots, count)).softmax(1).to(device)
    weights[::2, 1::2] = 0
    got = with_gradients(lambda *values: functional.blend(*values, candidates, least, dtype), x, weights)
    exact = with_gradients(lambda *values: twin.blend(*values, candidates, least), x.double(), weights.double())
    stored = (FLOAT32, 16) if dtype == torch.float32 else (BFLOAT16, 1)
    assert got[0].dtype == got[1].dtype == dtype
    for ours, theirs, precision in zip(got, exact, [stored, stored, (FLOAT32, 16)], strict=True):
        assert_near(ours, theirs, *precision, terms=1)
    bits = x > 0.5
    got = with_gradients(lambda values: functional.blend(bits, values, candidates, least, dtype), weights)
    exact = with_gradients(lambda values: twin.blend(bits.double(), values, candidates, least), weights.double())
    assert_near(got[0], exact[0], *stored, terms=1)
    assert torch.equal(got[1].double(), exact[1])


@pytest.mark.parametrize("fan_in", range(2, 7))
@pytest.mark.parametrize(("inputs", "nodes", "batch"), [(1, 1, 1), (9, 7, 5), (50, 13, 37), (11, 5, 131)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("has_wires", [True, False])
def test_lookup(fan_in, inputs, nodes, batch, dtype, has_wires, device):
    wires = torch.randint(inputs, (fan_in, nodes)).to(device) if has_wires else None
    x = torch.rand(inputs if has_wires else fan_in * nodes, batch).to(device, dtype)
    entries = torch.rand(nodes, 2**fan_in).to(device)
    got = with_gradients(lambda *values: functional.lookup(*values, wires, 1.5), x, entries)
    exact = with_gradients(lambda *values: twin.lookup(*values, wires, 1.5), x.double(), entries.double())
    stored = (FLOAT32, 16) if dtype == torch.float32 else (BFLOAT16, 2)
    for ours, theirs, precision in zip(got, exact, [stored, stored, (FLOAT32, 16)], strict=True):
        assert_near(ours, theirs, *precision, terms=1)


# (channels, height, width, batch), kernels, depth, window, pool
CONVOLUTIONS = [
    ((1, 1, 1, 1), 1, 1, Sliding(), Sliding()),
    ((1, 8, 8, 16), 3, 3, Sliding(5, 5), Sliding(2, 2, 2, 2)),
    ((4, 6, 6, 37), 5, 3, Sliding(3, 3, 1, 1, 1, 1), Sliding(2, 2, 2, 2)),
    ((3, 7, 9, 5), 4, 2, Sliding(2, 3, 2, 1, 0, 2), Sliding(3, 2, 2, 1, 1, 1)),
    ((2, 9, 5, 33), 2, 4, Sliding(3, 1, 4, 2, 3, 0), Sliding()),
    ((5, 5, 4, 100), 7, 1, Sliding(1, 2), Sliding(1, 1, 2, 3)),
    ((3, 7, 7, 20), 3, 0, Sliding(), Sliding(3, 3, 2, 2, 1, 1)),
]


@pytest.mark.parametrize("tnorm", ["product", "zadeh"])
@pytest.mark.parametrize(("shape", "kernels", "depth", "window", "pool"), CONVOLUTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_conv(tnorm, shape, kernels, depth, window, pool, dtype, device):
    # A kink or a pool must tie in both precisions or in neither. So the values are exact in float32: halves, through
    # mixtures of two gates, or where a product would need too many digits, through single gates.
    x = (torch.randint(3, shape) / 2).to(device, dtype)
    drawn = torch.randint(16, (kernels, 2**depth - 1, 2), device=device)
    if tnorm == "product" and depth == 4:
        drawn[..., 1] = drawn[..., 0]
    mixed = table_of(tnorm, device)[drawn].mean(2)
    wires = torch.randint(shape[0] * window.height * window.width, (kernels, 2**depth)).to(device)
    arguments = (wires, window, pool, 1.5)
    got = with_gradients(lambda *values: functional.conv(*values, *arguments), x, mixed)
    exact = with_gradients(lambda *values: twin.conv(*values, *arguments, False), x.double(), mixed.double())
    stored = (FLOAT32, 8) if dtype == torch.float32 else (BFLOAT16, 1)
    assert got[0].dtype == got[1].dtype == dtype
    assert_near(got[0], exact[0], *stored, terms=1)
    assert_near(got[1], exact[1], *stored, terms=1)
    if depth:
        assert_near(got[2], exact[2], FLOAT32, 16)
        first_layer = with_gradients(lambda values: functional.conv(x, values, *arguments), mixed)
        assert torch.equal(first_layer[1], got[2])
    pure = table_of("product", device)[drawn[..., 0]]
    grey = torch.rand(shape).to(device, dtype)
    assert torch.equal(functional.conv(grey, pure, *arguments, True), twin.conv(grey, pure, *arguments, True))


@pytest.mark.parametrize(
    ("groups", "size", "batch"), [(1, 1, 1), (3, 5, 7), (10, 333, 100), (2, 2100, 128), (100, 2, 33)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_group_sum(groups, size, batch, dtype, device):
    x = torch.rand(groups * size, batch).to(device, dtype)
    got = with_gradients(lambda values: functional.group_sum(values, groups, 0.25), x)
    exact = with_gradients(lambda values: twin.group_sum(values, groups, 0.25), x.double())
    assert got[0].dtype == torch.float32
    assert_near(got[0], exact[0], FLOAT32, 4 + size**0.5)
    assert torch.equal(got[1].double(), exact[1])


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("batch", [1, 15, 31, 32, 33, 100, 128, 257])
@pytest.mark.parametrize("narrow", [False, True])
def test_packed_stack(narrow, tnorm, batch, device):
    layers = [LogicLayer(a, b, tnorm, "gumbel", grad_factor=2) for a, b in [(21, 50), (50, 50), (50, 36)]]
    packed = LogicSequential(*layers, GroupSum(4, 2)).to(device)
    plain = torch.nn.Sequential(*copy.deepcopy(packed)).double()
    bits, results = (torch.rand(batch, 21) < 0.5).to(device), []
    for network in (packed, plain):
        torch.manual_seed(1)
        with torch.autocast(device.type, torch.bfloat16, enabled=narrow):
            scores = network(bits)
        results.append([scores, *torch.autograd.grad(scores.logsumexp(1).sum(), list(network.parameters()))])
    assert "Layers" in type(results[0][0].grad_fn).__name__
    assert torch.equal(results[0][0].double(), results[1][0])
    for ours, theirs in zip(*results, strict=True):
        # The gradient of β is a sum that mostly cancels, so its error goes with the batch and not with its size.
        roundings = 64 if ours.ndim else 8 * batch / theirs.abs().clamp(min=1e-3)
        assert_near(ours, theirs, BFLOAT16 / 16 if narrow else FLOAT32, roundings)
    assert narrow == ((results[0][1] - results[1][1]).abs().max() > 64 * FLOAT32 * results[1][1].abs().max())


@pytest.mark.parametrize("widths", [[21, 36], [21, 50, 50, 36]])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("batch", [3, 100])
def test_a_stack_equals_its_layers_unless_a_hook_wants_them_apart(widths, dtype, batch, device):
    network = LogicSequential(*(LogicLayer(*pair) for pair in pairwise(widths)), GroupSum(4, 2)).to(device)
    x, results, seen = torch.rand(batch, 21).to(device, dtype).requires_grad_(), [], []
    for _ in range(2):
        scores = network(x)
        results.append([scores, *torch.autograd.grad(scores.logsumexp(1).sum(), [x, *network.parameters()])])
        network[-1].register_forward_hook(lambda module, inputs, output: seen.append(inputs[0].shape))
    assert [len(result[0].grad_fn.next_functions) > 1 for result in results] == [True, False]
    assert seen == [(batch, 36)]
    for ours, theirs in zip(*results, strict=True):
        assert_near(ours, theirs.double(), *((FLOAT32, 16) if dtype == torch.float32 else (BFLOAT16, 8)))


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_whole_run_follows_the_twin(tnorm, sampler, device):
    fused = torch.nn.Sequential(
        LogicLayer(12, 60, tnorm, sampler), LogicLayer(60, 60, tnorm, sampler), GroupSum(2, 3)
    ).to(device)
    x = torch.rand(96, 12).to(device) < 0.5
    losses = []
    for network in (fused, copy.deepcopy(fused).double()):
        torch.manual_seed(1)
        optimizer = torch.optim.SGD([layer.weight for layer in network[:2]], 20)
        losses.append([])
        for _ in range(40):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(x), (x[:, 0] & x[:, 1]).long())
            loss.backward()
            optimizer.step()
            losses[-1].append(loss.item())
    assert losses[0][-1] < losses[0][0]
    assert losses[0] == pytest.approx(losses[1], rel=2e-3)


def test_results_are_the_same_on_every_run_and_thread_count(device):
    layers = LogicLayer(99, 3000, sampler="gumbel"), LogicLayer(3000, 3000), LogicLayer(3000, 4000)
    network = LogicSequential(*layers, GroupSum(10)).to(device)
    x, before, results = torch.rand(128, 99).to(device), torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            torch.manual_seed(1)
            results.append(torch.autograd.grad(network(x).logsumexp(1).sum(), list(network.parameters())))
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(a, b) for other in results[1:] for a, b in zip(results[0], other, strict=True))


@pytest.mark.parametrize("batch", [1, 8, 40])
def test_a_convolution_shares_a_small_batch_among_any_threads(batch):
    x, mixed = torch.rand(3, 24, 24, batch), torch.randn(31, 7, 16).softmax(2) @ table_of("product", "cpu")
    arguments, before = (torch.randint(27, (31, 8)), Sliding(3, 3, 1, 1, 1, 1), Sliding(), 1.5), torch.get_num_threads()
    exact = with_gradients(lambda *values: twin.conv(*values, *arguments, False), x.double(), mixed.double())
    try:
        for threads in (2, 3, 7):
            torch.set_num_threads(threads)
            got = with_gradients(lambda *values: functional.conv(*values, *arguments), x, mixed)
            for ours, theirs in zip(got, exact, strict=True):
                assert_near(ours, theirs, FLOAT32, 32)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("decay", [0, 0.1])
def test_adam(decay, device):
    # More tensors than one launch takes, and some that start between two aligned addresses.
    values = [torch.randn(size + 1).to(device)[size % 2 :] for size in [0, 1, 3, 4, 1023, 1024, 5000, *range(12)]]
    exact = [value.double() for value in values]
    ours, theirs = (torch.optim.AdamW(part, 0.05, (0.8, 0.99), weight_decay=decay) for part in (values, exact))
    for _ in range(5):
        gradients = {value: torch.randn_like(value) * 10.0 ** (len(value) % 5 - 4) for value in values}
        adam.step(ours, ours.param_groups[0], gradients, torch.tensor(0.05, device=device))
        for value, gradient in zip(exact, gradients.values(), strict=True):
            value.grad = gradient.double()
        theirs.step()
    assert_near(torch.cat(values), torch.cat(exact), FLOAT32, 8)


@pytest.mark.parametrize("settings", [{}, {"sampler": "gumbel"}, {"parametrisation": "truth_table", "tnorm": "zadeh"}])
def test_adam_inside_the_backward_pass(settings, device):
    network = LogicSequential(LogicLayer(9, 67, **settings), LogicLayer(67, 42, **settings), GroupSum(3)).to(device)
    x, labels, results = torch.rand(20, 9).to(device), torch.arange(20).to(device) % 3, []
    # In float64 the twins and torch's Adam run.
    for version, rows in [(copy.deepcopy(network).double(), x.double()), (network, x)]:
        step = GraphedStep(version, torch.optim.AdamW(version.parameters(), 0.05, eps=1e-3, fused=True))
        torch.manual_seed(1)
        results.append([*(step(rows, labels) for _ in range(2)), *version.parameters()])
    assert network[0].weight.grad is None
    torch.testing.assert_close(*results, rtol=0, atol=2e-5, check_dtype=False)
