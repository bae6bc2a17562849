"""Simplifying and running never change a vote."""

import itertools

import numpy as np
import pytest
import torch
from support import all_inputs, naive_votes, random_circuit, random_sliding_circuit

from lgn_lightning import Circuit, GroupSum, ImageEncoder, LogicLayer
from lgn_lightning.circuit import Stage, Window
from lgn_lightning.circuit.encodings import ImageEncoding
from lgn_lightning.circuit.schedule import compile_program
from lgn_lightning.kernels import engine


def assert_right(circuit, bits, device="cpu"):
    expected = naive_votes(circuit, bits)
    assert circuit.votes(torch.from_numpy(bits).to(device)).cpu().tolist() == expected.tolist()
    assert circuit.predict(torch.from_numpy(bits).to(device)).tolist() == expected.argmax(1).tolist()


def test_every_pair_of_gates():
    wirings = [[[0], [1]], [[1], [0]], [[0], [0]]]
    for first, second, wires in itertools.product(range(16), range(16), wirings):
        stages = [Stage(3, [first, 3], [[0, 2], [1, 0]]), Stage(2, [second], wires)]
        assert_right(Circuit(stages, 1), all_inputs(3))


@pytest.mark.parametrize("seed", range(60))
def test_small_circuits_on_all_inputs(seed, device):
    generator = np.random.default_rng(seed)
    classes = int(generator.integers(1, 5))
    widths = [*generator.integers(1, 10, generator.integers(1, 7)).tolist(), classes * int(generator.integers(1, 8))]
    assert_right(random_circuit(seed, widths, classes), all_inputs(widths[0]), device)


@pytest.mark.parametrize("batch", [0, 1, 2, 31, 33, 127, 513, 1500])
@pytest.mark.parametrize("widths", [[70, 900, 900, 900, 1200], [5, 400, 30], [200, 90, 3000]])
def test_large_circuits_at_any_batch_size(batch, widths, device):
    assert_right(random_circuit(batch, widths, 3), np.random.default_rng(0).random((batch, widths[0])) < 0.5, device)


def test_more_slots_and_votes_than_sixteen_bits_hold(device):
    circuit = random_circuit(0, [2000, 150_000, 150_000], 1, gates=[6, 7, 14])
    assert circuit.program().slots > 2**16
    assert_right(circuit, np.random.default_rng(0).random((9, 2000)) < 0.5, device)


@pytest.mark.parametrize("gates", [[0], [15], [0, 15], [3], [12]])
def test_circuits_with_nothing_left(gates, device):
    circuit = random_circuit(0, [4, 9, 6], 3, gates=gates)
    assert circuit.statistics().gates_kept == 0
    assert_right(circuit, all_inputs(4), device)


def test_what_simplifying_removes():
    # a AND b twice over, and once more as NOR of the inverted inputs one layer later. The XOR is never read.
    first = Stage(2, [1, 1, 12, 10, 6], [[0, 1, 0, 0, 0], [1, 0, 1, 1, 1]])
    second = Stage(5, [8, 7, 6, 15], [[2, 0, 0, 4], [3, 1, 1, 4]])
    sizes = Circuit([first, second], 1).statistics()
    assert (sizes.gates_trained, sizes.gates_kept, sizes.depth, sizes.adder_gates, sizes.paper_bytes) == (9, 1, 1, 2, 5)


@pytest.mark.parametrize("in_order", [True, False])
def test_the_twin_runs_both_kinds_of_program(in_order):
    circuit, bits = random_circuit(0, [30, 500, 500, 500], 5), np.random.default_rng(0).random((40, 30)) < 0.5
    program = compile_program(circuit.netlist, in_order)
    assert set(program.runs[:, 0].tolist()) == set(range(27))
    votes, _ = engine.infer_twin(program, torch.from_numpy(bits).byte(), torch.zeros(1, dtype=torch.uint8))
    assert votes.tolist() == naive_votes(circuit, bits).tolist()


def test_any_layout_and_type():
    circuit, bits = random_circuit(0, [70, 100], 2), np.random.default_rng(0).random((140, 140)) < 0.5
    read_only = bits[:, :70].copy()
    read_only.flags.writeable = False
    for view in (
        bits[::2, ::2],
        bits[:70].T,
        bits[::-1, :70],
        read_only,
        read_only.astype(np.uint16),
        read_only.tolist(),
    ):
        assert circuit.votes(view).tolist() == naive_votes(circuit, view).tolist()
    assert torch.equal(circuit.votes(torch.tensor(bits)[:70].t()), circuit.votes(bits[:70].T))


@pytest.mark.parametrize("shape", [(1, 3, 5), (3, 9, 9), (1, 8, 8)])
def test_pixels_meet_their_thresholds_inside_the_engine(shape, device):
    encoding = ImageEncoding(shape, (0, 0.3, 0.999))
    circuit = random_circuit(0, [encoding.bits, 600], 4, encoding)
    pixels = torch.tensor([0, 1, 76, 77, 254, 255], dtype=torch.uint8)[torch.randint(6, (300, *shape))]
    bits = torch.cat([pixels.flatten(1) > cut for cut in (0, 76, 254)], 1)
    assert circuit.predict_votes(pixels.to(device)).tolist() == naive_votes(circuit, bits).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_windows_repeat_their_tables_like_unfold(seed, device):
    circuit, bits = random_sliding_circuit(seed, (2, 7, 6)), torch.rand(1 if seed % 5 == 0 else 70, 84) < 0.5
    assert circuit.votes(bits.to(device)).tolist() == naive_votes(circuit, bits).tolist()


def test_a_vast_window_over_a_tiny_image_takes_no_memory():
    window = Window((1, 1, 1), (20_001, 20_001), padding=(10_000, 10_000))
    circuit = Circuit([Stage(1, [7], [[window.cells // 2], [0]], window)], 1)
    assert circuit.votes(all_inputs(1)).tolist() == [[0], [1]]
    assert circuit.statistics().workspace_bytes < 10


def test_from_module_equals_eval(device):
    inner = torch.nn.Sequential(LogicLayer(48, 90, "zadeh"), LogicLayer(90, 60, sampler="gumbel"))
    network = torch.nn.Sequential(ImageEncoder((4, 4), 3), torch.nn.Flatten(), inner, GroupSum(3, 4)).to(device)
    images, circuit = (
        torch.randint(256, (50, 4, 4), dtype=torch.uint8).to(device),
        Circuit.from_module(network, ["a", "b", "c"]),
    )
    assert network.training
    scores = network.eval()(images)
    assert torch.equal(circuit.predict_votes(images).float(), 4 * scores)
    torch.testing.assert_close(circuit.predict_proba(images).float(), scores.softmax(1))
    assert circuit.predict(images).tolist() == ["abc"[index] for index in scores.argmax(1)]


class Skipping(torch.nn.Sequential):
    def forward(self, x):
        return x * super().forward(x)


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([LogicLayer(4, 4), torch.nn.ReLU(), GroupSum(2)], r"layer 1 \(ReLU\)"),
        ([Skipping(LogicLayer(4, 4)), GroupSum(2)], r"layer 0 \(Skipping\)"),
        ([LogicLayer(4, 4)], "GroupSum"),
        ([GroupSum(2)], "at least one layer"),
        ([LogicLayer(4, 4), LogicLayer(5, 4), GroupSum(2)], "layer 1 .* takes 5"),
    ],
)
def test_what_cannot_be_lowered_is_named(modules, message):
    with pytest.raises(ValueError, match=message):
        Circuit.from_module(torch.nn.Sequential(*modules))


@pytest.mark.parametrize(
    ("bits", "message"), [([[0, 1]], "shape"), ([[0, 1, 2]], "between 0 and 1"), ([[0, 1, np.nan]], "NaN")]
)
def test_bad_bits_are_named(bits, message):
    with pytest.raises(ValueError, match=message):
        random_circuit(0, [3, 4], 2).votes(bits)
