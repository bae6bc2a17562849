"""The exports on emulated chips, in every form and input type, and the cost model beside the real tools."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from chips import STRICT, assert_bounds, first_line_of_sketch, on_avr, simulate_core
from support import AWKWARD_NAMES, naive_votes, needs, random_circuit, random_sliding_circuit, random_tables

from lgn_lightning import Circuit, load_circuit
from lgn_lightning.circuit import Deployment, Head, Stage, Target
from lgn_lightning.circuit.confidence import calibrated_tau
from lgn_lightning.circuit.encodings import Column, ImageEncoding, TableEncoding
from lgn_lightning.circuit.terms import Terms
from lgn_lightning.export import CompiledC, cross_tools

ADULT = Path(__file__).parents[2] / "model_cards" / "adult"
IMAGES = ImageEncoding((1, 6, 6), (0.25, 0.5))
WHOLE = TableEncoding(
    (
        Column("with gaps", "number", (0.5, 3, 3.5, 40), whole=True, span=(0, 127)),
        Column(AWKWARD_NAMES[1], "category", categories=tuple(AWKWARD_NAMES)),
        Column("binned", "number", (1, 1.5, 3), missing=3, one_hot=True, whole=True, span=(0, 7)),
        Column("plain", "number", (0, 9, 99), missing=1, whole=True, span=(0, 127)),
        Column("kind", "category", categories=("a", "b"), missing=254),
    )
)
EDGES = (-2500.25, -0.1, 0, 0.1, 0.3, 7, 1e10)
FRACTIONS = TableEncoding((*WHOLE.columns, Column("x", "number", EDGES), Column("y", "number", EDGES, missing=4)))
INPUTS = [(WHOLE, name) for name in ("uint8", "int8", "int16", "int32")]
INPUTS += [(FRACTIONS, "float32"), (FRACTIONS, "double"), (IMAGES, "uint8")]
CASES = [
    (*one, form)
    for one in INPUTS
    for form in ("program", "loop", "straight")
    if (one[1], form) != ("double", "straight")
]


@cache
def boosted(encoding, classes, count=14, fan_in=5, most=4):
    generator = np.random.default_rng(classes)
    sums = generator.integers(classes == 2, classes, (count, 2**fan_in))
    wires = generator.permutation(np.arange(count * fan_in) % encoding.bits).reshape(count, fan_in)
    terms = Terms(wires, sums, generator.integers(-most, most, sums.shape), generator.integers(-9, 9, classes))
    stage, head = terms.to_tables(encoding.bits, Target(classes), 2)
    return Circuit([stage], head, encoding)


def ids(case):
    return getattr(case, "kind", case)


@pytest.mark.parametrize("seed", range(12))
def test_terms_and_tables_give_the_same_votes_both_ways(seed):
    generator, fan_in = np.random.default_rng(seed), seed % 6 + 1
    # So few inputs that tables share their wires, within a class and across classes.
    wires = generator.integers(7, size=(fan_in, 4))[:, generator.integers(4, size=30)]
    head = Head(Target(3), [12, 0, 18], generator.integers(-5, 6, 30), [1, -2, 3])
    circuit, bits = (
        Circuit([Stage(7, random_tables(generator, fan_in, 30), wires)], head),
        generator.random((99, 7)) < 0.5,
    )
    terms, votes = Terms.of(circuit.stages[0], head), np.tile(head.bias, (99, 1))
    for own, sums, values in zip(terms.wires, terms.sums, terms.values, strict=True):
        cells = bits[:, own] @ 2 ** np.arange(fan_in)[::-1]
        votes[np.arange(99), sums[cells]] += values[cells]
    stage, again = terms.to_tables(7, head.target, 1)
    assert votes.tolist() == naive_votes(circuit, bits).tolist() == naive_votes(Circuit([stage], again), bits).tolist()


@needs("cc")
@pytest.mark.parametrize(("encoding", "input_type", "form"), CASES, ids=ids)
def test_every_form_and_type_gives_the_votes(encoding, input_type, form):
    for classes in (2, 5):
        flags = ["-O1", *STRICT, "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
        CompiledC(boosted(encoding, classes), None, flags, input_type=input_type, form=form).verify(
            encoding.random_rows(300)
        )


@needs("cc")
@pytest.mark.parametrize("form", ["program", "loop", "straight"])
def test_a_float32_on_a_threshold_falls_on_pythons_side(form):
    edges = np.float32(EDGES)
    values = np.r_[edges, np.nextafter(edges, np.float32(np.inf)), np.nextafter(edges, np.float32(-np.inf))]
    values = np.float32([*values, np.nan, np.inf, -np.inf, -0.0])
    encoding = TableEncoding(FRACTIONS.columns[-2:])
    rows = np.stack(np.meshgrid(values, values), -1).reshape(-1, 2)
    votes = CompiledC(boosted(encoding, 3), input_type="float32", form=form).run(rows)[0]
    assert votes.tolist() == boosted(encoding, 3).predict_votes(rows).tolist()


@needs("cc")
@pytest.mark.parametrize("form", ["program", "loop", "straight"])
@pytest.mark.parametrize("input_type", ["uint8", "int8", "int16", "int32"])
def test_integers_at_their_limits_and_gaps_read_as_in_python(input_type, form):
    encoding, limits = TableEncoding(WHOLE.columns[::3]), np.iinfo(input_type)
    marker, values = limits.min or limits.max, [limits.min, limits.min + 1, 0, 1, 3, 4, 9, 10, 100, limits.max]
    rows = np.array([(a, b) for a in values for b in values])
    # A narrow type has a marker only in the column that had gaps.
    meant = np.where((rows == marker) & [True, input_type == "int32"], np.nan, rows)
    votes = CompiledC(boosted(encoding, 3), input_type=input_type, form=form).run(rows)[0]
    assert votes.tolist() == boosted(encoding, 3).predict_votes(meant).tolist()


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        (Column("x", "number", (0.5,)), {"input_type": "int32"}, "'x' has fractions"),
        (Column("x", "number", (5,), whole=True, span=(0, 511)), {"input_type": "uint8"}, "room for 0 to 511"),
        (Column("x", "number", (-3,), whole=True), {"input_type": "uint8"}, "room for -3"),
        (Column("x", "number", (1e9, 1e9 + 1)), {"input_type": "float32"}, "cannot hold"),
        (Column("x", "number", (0.5,)), {"input_type": "half"}, "input_type"),
        (Column("x", "number", (0.5,)), {"form": "straight"}, "no doubles"),
    ],
)
def test_what_cannot_be_exact_is_refused(column, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        boosted(TableEncoding((column,)), 2).export_c(tmp_path, **options)
    assert not any(tmp_path.iterdir())


@needs("cc")
@pytest.mark.parametrize("tau", [0.1, 1.7, 20, 3000])
def test_integer_probabilities_are_pythons_and_near_the_softmax(tau):
    own = boosted(IMAGES, 5)
    circuit = Circuit(own.stages, own.head, IMAGES, deployment=Deployment(tau=tau))
    votes = (np.random.default_rng(0).normal(size=(300, 5)) * np.geomspace(1, 30 * tau + 9, 300)[:, None]).astype(
        np.int32
    )
    exact = circuit.integer_probabilities(votes)
    assert CompiledC(circuit).probabilities(votes).tolist() == exact.tolist()
    powers = np.exp((votes - votes.max(1, keepdims=True)) / tau)
    assert exact / 32768 == pytest.approx(powers / powers.sum(1, keepdims=True), abs=3e-4)
    assert exact / 32768 == pytest.approx(circuit.probabilities(votes), abs=3e-4)


def test_calibration_finds_the_temperature_that_drew_the_labels():
    generator = np.random.default_rng(0)
    votes = generator.integers(60, size=(20_000, 4))
    assert calibrated_tau(votes, (votes / 7 + generator.gumbel(size=votes.shape)).argmax(1)) == pytest.approx(
        7, rel=0.04
    )
    assert calibrated_tau(votes[:50], votes[:50].argmax(1)) > 1


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize(("encoding", "input_type", "form"), CASES, ids=ids)
def test_a_cortex_m0_gives_the_votes_within_the_estimates(encoding, input_type, form):
    for classes in (2, 7):
        assert_bounds(boosted(encoding, classes), input_type=input_type, form=form)


@needs("arm-none-eabi-gcc")
def test_deep_and_convolutional_circuits_do_too():
    for circuit in (random_circuit(11, [90, 400, 400], 4), random_sliding_circuit(13, (2, 9, 9)), load_circuit(ADULT)):
        assert_bounds(circuit)


@needs("yosys")
@pytest.mark.parametrize("encoding", [IMAGES, WHOLE], ids=ids)
def test_luts_are_within_the_estimate(encoding):
    generator = np.random.default_rng(1)
    tables, wires = generator.integers(2**63, size=90), generator.integers(encoding.bits, size=(6, 90))
    circuit = Circuit([Stage(encoding.bits, tables, wires)], 3, encoding)
    measured = cross_tools.measure_luts(circuit)
    assert measured <= circuit.costs().luts <= 1.15 * measured + 20


AVR_MAIN = """
extern uint8_t __heap_start;
static void run(void) {
  uint8_t *at;
  model_votes votes[MODEL_CLASSES] = {3};
  uint16_t probabilities[MODEL_CLASSES];
  for (at = &__heap_start; at < (uint8_t *)SP - 8; ++at) *at = 0xa5;
  say(model_self_test(workspace));
  model_probabilities(votes, probabilities);
  say(probabilities[0]), say(model_category(1, CATEGORY));
  for (at = &__heap_start; *at == 0xa5; ++at) {}
  say(2048 - (at - &__heap_start));
}
"""


@needs("avr-gcc", "simavr")
@pytest.mark.parametrize("name", ["adult", "loop", "straight"])
def test_an_atmega328p_gives_the_votes_in_a_kilobyte_of_ram(name, tmp_path):
    circuit = load_circuit(ADULT) if name == "adult" else boosted(FRACTIONS, 5)
    options = {} if name == "adult" else {"input_type": "float32", "form": name}
    circuit.export_c(tmp_path, test_vectors=20, **options)
    category = circuit.encoding.columns[1].categories[4]
    wrong, probability, index, ram = on_avr(tmp_path, AVR_MAIN.replace("CATEGORY", f'"{category}"'))
    expected = circuit.integer_probabilities(3 * np.eye(1, len(circuit.classes), dtype=int))[0, 0]
    assert (wrong, probability, index) == (0, expected, 4) and ram <= 1024


@needs("arduino-builder", "simavr")
def test_the_arduino_example_builds_and_prints_its_class(tmp_path):
    circuit = boosted(FRACTIONS, 5)
    line = first_line_of_sketch(circuit, tmp_path)
    votes, (winner,) = circuit.run(FRACTIONS.random_rows(1))
    assert f"{winner} {100 * int(circuit.integer_probabilities(votes)[0, winner]) // 32768}%" in line


@needs("iverilog")
@pytest.mark.parametrize("encoding", [WHOLE, FRACTIONS, IMAGES], ids=ids)
@pytest.mark.parametrize(("classes", "pipeline"), [(2, 0), (5, 1), (3, 99)])
def test_the_core_answers_raw_samples_under_stalls(encoding, classes, pipeline, tmp_path):
    boosted(encoding, classes).export_verilog(tmp_path, pipeline=pipeline, test_vectors=150)
    assert "PASS: 150 samples" in simulate_core(tmp_path)


@needs("iverilog")
@pytest.mark.parametrize("fault", [("moves = m_axis_tready |", "moves = 1 |"), ("if (!aresetn) valid <= 0;", "")])
def test_the_cores_bench_fails_on_a_broken_handshake(fault, tmp_path):
    core = boosted(WHOLE, 2).export_verilog(tmp_path).with_name("model_stream.v")
    core.write_text(core.read_text().replace(*fault))
    with pytest.raises(AssertionError, match="FAIL"):
        simulate_core(tmp_path)


@needs("iverilog")
def test_a_cores_fields_are_as_its_header_says(tmp_path):
    encoding = TableEncoding((Column("t", "number", (-1.25, 0.3, 2), span=(-4, 7)), WHOLE.columns[3]))
    circuit, rows = (
        boosted(encoding, 2),
        [(t / 1000, n) for t in (-1250, -1249, 299, 300, 301, 2000, 2001) for n in (0, 10)],
    )
    header = circuit.export_verilog(tmp_path).with_name("model_stream.v").read_text()
    assert (
        '[0 +: 11] "t" times 1e2, rounded up, in two\'s complement' in header
        and '[12 +: 7] "plain", unsigned' in header
    )
    words = [n << 12 | -(-round(1000 * t) // 10) % 2**11 for t, n in rows]
    steps = "".join(f'x = {word}; #99 $display("%0d", $signed(y[8 + B +: B]));' for word in words)
    bits = re.search(r"\[8 \+ (\d+) \* c", header)[1]
    (tmp_path / "model_stream_tb.v").write_text(
        f"module t; localparam B = {bits}; reg c = 0; reg [23:0] x; wire [8 + 2 * B - 1:0] y; always #1 c = !c;"
        "model_stream m(.aclk(c), .aresetn($time > 4), .s_axis_tdata(x), .s_axis_tvalid(1'b1), .m_axis_tready(1'b1),"
        f".m_axis_tdata(y)); initial begin {steps} $finish; end endmodule"
    )
    answers = [int(line) for line in simulate_core(tmp_path).splitlines() if "finish" not in line]
    assert answers == circuit.predict_votes(np.array(rows))[:, 1].tolist()


def test_the_arduino_export_prints_the_costs_of_the_type_that_it_wrote(tmp_path, table_run, lgn):
    said = lgn("export", table_run / "model", "--format", "arduino", "--out", tmp_path)
    circuit = load_circuit(table_run / "model")
    assert "typedef float model_input" in (tmp_path / "src" / "model.h").read_text()
    assert str(circuit.costs("float32")) in said and circuit.costs("float32") != circuit.costs()
