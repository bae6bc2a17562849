import pytest
import torch
from support import SAMPLERS

from lgn_lightning import GroupSum, ImageEncoder, LogicLayer, LogicSequential, parameter_groups


@pytest.mark.parametrize(("init", "expected"), [("residual_a", {3: 0.9}), ("residual_ab", {3: 0.45, 5: 0.45})])
def test_residual_initialisation(init, expected):
    rest = 0.1 / (16 - len(expected))
    assert LogicLayer(4, 3, init=init).probabilities()[1].tolist() == pytest.approx(
        [expected.get(g, rest) for g in range(16)]
    )


@pytest.mark.parametrize(("inputs", "count"), [(1, 5), (7, 3), (100, 100), (784, 8000), (1000, 10)])
def test_random_wiring_is_balanced(inputs, count):
    reads = LogicLayer(inputs, count).wires.flatten().bincount(minlength=inputs)
    assert reads.max() - reads.min() <= 1


@pytest.mark.parametrize(("inputs", "count"), [(2, 1), (10, 5), (9, 5), (10, 45), (100, 333)])
def test_unique_wiring_reads_every_input_and_the_nearest_pairs(inputs, count):
    a, b = LogicLayer(inputs, count, wiring="unique").wires
    assert len(set(zip(a.tolist(), b.tolist(), strict=True))) == count
    assert len(torch.cat([a, b]).unique()) == inputs
    nearest = sorted(j - i for i in range(inputs) for j in range(i + 1, inputs))[:count]
    assert sorted((b - a).tolist()) == nearest


def test_grad_factor_scales_only_the_input_gradient():
    layer, x, results = LogicLayer(5, 9), torch.rand(4, 5, requires_grad=True), []
    for layer.grad_factor in (1.0, 3.0):
        results.append(torch.autograd.grad(layer(x).sum(), [x, layer.weight]))
    torch.testing.assert_close(results[1], (3 * results[0][0], results[0][1]))


def test_the_gumbel_sampler_draws_gates_at_their_probabilities(device):
    count = 200_000
    layer = LogicLayer(2, count, sampler="gumbel").to(device)
    assert layer.beta.item() == pytest.approx(count**-0.5)
    layer.weight.data[:], layer.wires[0], layer.wires[1] = 7 * torch.randn(16), 0, 1
    layer.beta.data.fill_(-0.3)  # its sign must not matter
    corners = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]], device=device)
    drawn, again = ((layer(corners).t() @ corners.new_tensor([8, 4, 2, 1])).long() for _ in range(2))
    expected = (layer.weight[0] / layer.weight[0].norm() / 0.3).softmax(0).detach()
    torch.testing.assert_close(layer.probabilities()[0], expected)
    assert ((drawn.bincount() - count * expected) ** 2 / (count * expected)).sum() < 45  # chi-squared, 15 degrees
    for other in (again, drawn.roll(1)):
        assert (drawn == other).float().mean().item() == pytest.approx(expected.square().sum().item(), abs=0.005)


def test_beta_gets_a_gradient_and_its_own_learning_rate():
    network = torch.nn.Sequential(LogicLayer(4, 30, sampler="gumbel"), LogicLayer(30, 30), GroupSum(3))
    network(torch.rand(8, 4)).logsumexp(1).sum().backward()
    assert network[0].beta.grad != 0
    groups = torch.optim.Adam(parameter_groups(network, beta_lr=0.002), lr=0.1).param_groups
    assert [(len(group["params"]), group["lr"]) for group in groups] == [(2, 0.1), (1, 0.002)]


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("shape", [(), (0,), (1,), (2, 3)])
@pytest.mark.parametrize("container", [torch.nn.Sequential, LogicSequential])
def test_any_leading_shape(sampler, shape, container, device):
    network = container(LogicLayer(5, 8, sampler=sampler), GroupSum(2)).to(device)
    scores = network(torch.rand(*shape, 5, device=device) > 0.5)
    scores.sum().backward()
    assert scores.shape == (*shape, 2)
    assert network[0].weight.grad.isfinite().all()


def test_eval_rounds_grey_values_at_one_half(device):
    layer = LogicLayer(6, 40).to(device).eval()
    x = torch.tensor([0, 0.25, 0.5, 0.500001, 1, 1.0000001], device=device).expand(20, 6)
    assert torch.equal(layer(x), layer(torch.tensor([0, 0, 0, 1, 1, 1], device=device).bool().expand(20, 6)))
    with torch.autocast(device.type, torch.bfloat16):
        rounded = layer(x)
    assert torch.equal(rounded.float(), layer(x))


def test_group_sum_takes_contiguous_groups():
    assert GroupSum(2, tau=2)(torch.tensor([[1.0, 1, 1, 0, 0, 1]])).tolist() == [[1.5, 0.5]]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: LogicLayer(0, 5), "in_features"),
        (lambda: LogicLayer(5, 2.5), "out_features"),
        (lambda: LogicLayer(5, 10**12), "out_features"),
        (lambda: LogicLayer(5, 5, tnorm="godel"), "tnorm must be one of product, zadeh, lukasiewicz"),
        (lambda: LogicLayer(5, 5, sampler="hard"), "sampler"),
        (lambda: LogicLayer(5, 5, init="zeros"), "init"),
        (lambda: LogicLayer(5, 5, wiring="local"), "wiring"),
        (lambda: LogicLayer(5, 5, grad_factor=float("nan")), "grad_factor"),
        (lambda: LogicLayer(4, 7, wiring="unique"), "at most 6"),
        (lambda: LogicLayer(5, 5)(torch.rand(2, 6)), r"\[\.\.\., 5\]; got the shape \[2, 6\]"),
        (lambda: LogicLayer(5, 5)(torch.ones(2, 5, dtype=torch.uint8)), "ImageEncoder"),
        (lambda: GroupSum(10)(torch.rand(2, 25)), "20 or 30"),
        (lambda: GroupSum(10, tau=0), "tau"),
        (lambda: ImageEncoder((4, 4), [128]), "fractions"),
        (lambda: ImageEncoder((4, 4), 3, grey=True), "grey"),
        (lambda: ImageEncoder((2, 2))(torch.full((1, 2, 2), torch.nan)), "NaN"),
        (lambda: ImageEncoder((2, 2))(torch.full((1, 2, 2), 200.0)), "as uint8"),
        (lambda: ImageEncoder((2, 2), max_value=16)(torch.full((1, 2, 2), 17, dtype=torch.uint8)), "between 0 and 16"),
        (lambda: ImageEncoder((2, 2))(torch.zeros(1, 3, 3)), "shape"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()


@pytest.mark.parametrize("count", [1, 3, 31])
def test_a_thermometer_compares_fractions_of_white(count, device):
    pixels = torch.arange(256, dtype=torch.uint8, device=device).view(1, 16, 16)
    expected = torch.cat([pixels.flatten(1).double() / 255 > (i + 1) / (count + 1) for i in range(count)], 1)
    assert torch.equal(ImageEncoder((16, 16), count)(pixels), expected)
    assert torch.equal(ImageEncoder((16, 16), count)(pixels / 255), expected)


def test_channels_may_come_first_or_last():
    images, encoder = torch.randint(256, (2, 3, 4, 5), dtype=torch.uint8), ImageEncoder((3, 4, 5), 3)
    assert torch.equal(encoder(images), encoder(images.movedim(1, 3)))


def test_grey_values_train_as_they_are_and_evaluate_as_bits():
    encoder, pixels = ImageEncoder((1, 3), grey=True), torch.tensor([[[0, 127, 128]]], dtype=torch.uint8)
    assert encoder(pixels)[0].tolist() == pytest.approx([0, 127 / 255, 128 / 255])
    assert encoder.eval()(pixels).tolist() == [[False, False, True]]
