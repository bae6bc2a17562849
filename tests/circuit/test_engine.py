"""Simplifying and running never change a vote."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from support import all_inputs, naive_votes, random_circuit, random_sliding_circuit, random_table_circuit

from lgn_lightning import Circuit, GroupSum, ImageEncoder, LogicLayer
from lgn_lightning.circuit import Head, Stage, Target, Window, engine, twin
from lgn_lightning.circuit.encodings import BitEncoding, Column, ImageEncoding, TableEncoding
from lgn_lightning.circuit.schedule import compile_program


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
    assert circuit.program.slots > 2**16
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


@pytest.mark.parametrize("seed", range(60))
def test_small_circuits_of_tables_on_all_inputs(seed, device):
    widths = np.random.default_rng(seed).integers(1, 10, 2 + seed % 5).tolist()
    assert_right(random_table_circuit(seed, widths, 1 + seed % 3), all_inputs(widths[0]), device)


@pytest.mark.parametrize("batch", [1, 2, 129, 700])
@pytest.mark.parametrize("seed", range(4))
def test_large_circuits_of_tables(batch, seed, device):
    bits = np.random.default_rng(0).random((batch, 70)) < 0.5
    assert_right(random_table_circuit(seed, [70, 300, 200, 900], 4), bits, device)


def test_a_table_is_one_instruction_and_equal_tables_are_one():
    majority, wires = 0b00010111, [[0, 2, 1], [1, 0, 2], [2, 1, 0]]
    circuit = Circuit([Stage(3, [majority, majority, 255 - majority], wires)], 3)
    assert circuit.statistics().gates_kept == 1
    assert circuit.votes(all_inputs(3))[:, 1].tolist() == (all_inputs(3).sum(1) > 1).tolist()


def test_the_twin_runs_every_instruction():
    bits, codes = np.random.default_rng(0).random((40, 30)) < 0.5, set()
    for circuit in (random_circuit(0, [30, 500, 500, 500], 5), random_table_circuit(0, [30, 90, 200], 3)):
        program = compile_program(circuit.netlist)
        votes, _ = twin.run(program, BitEncoding(30), bits.view(np.uint8))
        assert votes.tolist() == naive_votes(circuit, bits).tolist()
        codes |= program.codes
    assert codes == set(range(33)) - {28}  # windows are for exported C


@pytest.mark.parametrize("count", [1, 9, 1100])
def test_a_tables_bytes_meet_their_tests_inside_the_engine(count, device):
    columns = Column("x", "number", (1, 2, 3)), Column("c", "category", categories=("a", "b"), missing=254)
    circuit, generator = random_circuit(0, [6, 200], 2, TableEncoding(columns)), np.random.default_rng(0)
    x, c = generator.choice([0, 1, 2, 3, 255], count), generator.choice([0, 1, 254], count)
    bits = np.stack([*((x > level) & (x < 255) for level in range(3)), x == 255, c == 0, c == 1], 1)
    for rows in (np.stack([x, c], 1).astype(np.uint8), np.stack([x, c]).astype(np.uint8).T):
        assert circuit.run(torch.from_numpy(rows).to(device))[0].tolist() == naive_votes(circuit, bits).tolist()


def test_what_the_sums_mean():
    stages, bits = [Stage(2, [1, 1, 1], [[0, 1, 1]])], all_inputs(2)

    def circuit(kind, **scale):
        return Circuit(stages, Head(Target(["p", "q"], kind), [2, 1], [3, -1, 4], [0, -2], **scale))

    assert circuit("classes").votes(bits).tolist() == [[0, -2], [3, -2], [-1, 2], [2, 2]]
    assert circuit("classes").predict(bits).tolist() == ["p", "p", "q", "p"]
    assert circuit("labels").predict(bits).tolist() == [[False, False], [True, False], [False, True], [True, True]]
    assert circuit("labels", tau=2).predict_proba(bits)[0] == pytest.approx([0.5, 1 / (1 + np.e)])
    assert circuit("numbers", tau=[2, 4], offset=[10, 0]).predict(bits)[1].tolist() == [11.5, -0.5]


def test_arrays_give_arrays_and_tensors_give_tensors():
    circuit = random_circuit(0, [3, 4], 2)
    for bits in (all_inputs(3), torch.from_numpy(all_inputs(3))):
        assert {type(call(bits)) for call in (circuit.votes, circuit.predict_votes, circuit.predict_proba)} == {
            type(bits)
        }


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Stage(9, [1], [[0]] * 7), "inputs must be a whole number from 1 to 6"),
        (lambda: Stage(9, [256], [[0]] * 3), "tables are out of range"),
        (lambda: Circuit([Stage(3, [1, 1], [[0, 1]]), Stage(4, [1], [[0]])], 1), "layer 1 takes 4 inputs"),
        (lambda: Head(Target(2), [1, 1], [1, 1, 1]), "do not fit"),
        (lambda: Head(Target(1), [40_000], np.full(40_000, 30_000)), "size of a sum"),
        (lambda: Head(Target(2), [1, 1], [1, 1], tau=[1, 2]), "share one tau"),
    ],
)
def test_parts_that_do_not_fit_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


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
    assert circuit.votes(torch.tensor(bits)[:70].t()).tolist() == circuit.votes(bits[:70].T).tolist()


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


@pytest.mark.parametrize(
    ("bits", "message"), [([[0, 1]], "shape"), ([[0, 1, 2]], "between 0 and 1"), ([[0, 1, np.nan]], "NaN")]
)
def test_bad_bits_are_named(bits, message):
    with pytest.raises(ValueError, match=message):
        random_circuit(0, [3, 4], 2).votes(bits)


def test_calls_from_several_threads_and_from_a_forked_child():
    circuit, bits = random_circuit(0, [70, 9000, 900], 3), np.random.default_rng(0).random((3000, 70)) < 0.5
    expected = naive_votes(circuit, bits)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(votes, expected) for votes in pool.map(circuit.votes, [bits] * 40))
    if (child := os.fork()) == 0:
        os._exit(not np.array_equal(circuit.votes(bits), expected))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("size", [0, 1, 2, 7, 8, 63, 64, 253])
def test_levels_count_the_thresholds_below(size):
    generator = np.random.default_rng(size)
    thresholds = np.sort(generator.normal(size=size))
    values = generator.choice([*thresholds, *generator.normal(size=99), np.nan, np.inf, -np.inf], 70_003)
    expected = np.where(np.isnan(values), 255, (values[:, None] > thresholds).sum(1))
    assert (engine.levels(values, tuple(thresholds), 255) == expected).all()
