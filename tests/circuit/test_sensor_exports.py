"""A sensor's C and Verilog, against features that are worked out here in plain Python."""

import re
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from chips import STRICT, assert_bounds, first_line_of_sketch, on_avr, simulate_core, summing_circuit
from support import AWKWARD_NAMES, naive_votes, needs, random_table_circuit, shell

from lgn_lightning import Circuit
from lgn_lightning.circuit import Head, Stage, Target
from lgn_lightning.circuit.encodings import Channel, Column, SensorEncoding
from lgn_lightning.circuit.features import NAMES, Feature, default_bank
from lgn_lightning.export import CompiledC, c_files, cross_tools

FORMS = ["program", "loop", "straight"]
CHECKED = ["-O1", *STRICT, "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]


def plain_feature(feature, window):
    def centred(channel):
        values = [reading[channel] for reading in window]
        mean = sum(values) // len(values)
        return values, mean, [value > mean for value in values]

    (x, mean, high), half = centred(feature.channel), len(window) // 2
    return {
        "mean": lambda: mean,
        "last": lambda: x[-1],
        "dip": lambda: mean - min(x),
        "peak": lambda: max(x) - mean,
        "spread": lambda: sum(abs(value - mean) for value in x),
        "trend": lambda: sum(x[-half:]) - sum(x[:half]),
        "crossings": lambda: sum(a != b for a, b in pairwise(high)),
        "above": lambda: sum(high),
        "motion": lambda: sum(abs(a - b) for a, b in zip(x, x[feature.other :], strict=False)),
        "agreement": lambda: sum(a == b for a, b in zip(high, centred(feature.other)[2], strict=True)),
    }[feature.kind]()


def plain_votes(circuit, windows):
    rows = []
    for window in np.asarray(windows).tolist():
        rows.append([])
        for feature, column in zip(circuit.encoding.bank, circuit.encoding.columns, strict=True):
            value = plain_feature(feature, window)
            above = [value > threshold for threshold in column.thresholds]
            rows[-1] += [level == sum(above) for level in range(len(above) + 1)] if column.one_hot else above
    return naive_votes(circuit, rows).tolist()


@cache
def hard_windows(window, channels):
    """Stuck at each extreme, alternating and stepping between them both ways, then noise of three sizes."""
    generator, time = np.random.default_rng(window), np.arange(window)[:, None] + np.zeros(channels, int)
    patterns = [time < 0, (time + np.arange(channels)) % 2 == 0, time < window // 2, time == 0]
    extremes = [np.where(pattern ^ flip, 32767, -32768) for pattern in patterns for flip in (False, True)]
    noise = [generator.integers(-size, size, time.shape) for size in (3, 300, 32768)]
    return np.array(extremes + noise, np.int16)


@cache
def sensor(window, stride, channels, kinds=tuple(NAMES), one_hot=False):
    """Its thresholds lie on both sides of each value in the hard windows, so a feature that is 1 off changes a bit."""
    bank, columns = [one for one in default_bank(window, channels) if one.kind in kinds], []
    for index, feature in enumerate(bank):
        values = {plain_feature(feature, one) for one in hard_windows(window, channels).tolist()}
        thresholds = sorted({value + side for value in values for side in (-0.5, 0)})
        is_binned, span = one_hot and index % 2 == 0, feature.span(window)
        columns.append(Column(f"f{index}", "number", thresholds, missing=0, one_hot=is_binned, whole=True, span=span))
    named = tuple(Channel(AWKWARD_NAMES[index % 9], index - 1, index / 2) for index in range(channels))
    return SensorEncoding(tuple(columns), window=window, stride=stride, channels=named, bank=tuple(bank))


def reading_every_bit(encoding, sums=3):
    return summing_circuit(encoding, Target(sums), -(-encoding.bits // 6), 6, 5)


@needs("cc")
@pytest.mark.parametrize(
    ("window", "channels", "one_hot", "form"),
    [
        *((21, 3, True, form) for form in FORMS),
        *((32, 2, False, form) for form in FORMS),
        (2, 1, False, "loop"),
        (16383, 1, False, "loop"),
        (16384, 1, False, "straight"),
    ],
)
def test_c_measures_every_feature_exactly(window, channels, one_hot, form):
    circuit, windows = reading_every_bit(sensor(window, 1, channels, one_hot=one_hot)), hard_windows(window, channels)
    compiled, expected = CompiledC(circuit, None, CHECKED, form=form), plain_votes(circuit, windows)
    assert compiled.run(windows)[0].tolist() == compiled.run(windows, one_by_one=True)[0].tolist() == expected
    compiled.verify(circuit.encoding.random_windows(20))


@needs("cc")
@pytest.mark.parametrize("kind", NAMES)
def test_each_kind_works_without_the_others(kind):
    circuit, windows = reading_every_bit(sensor(7, 1, 2, (kind,))), hard_windows(7, 2)
    votes = CompiledC(circuit, None, ["-O2", *STRICT], form="loop").run(windows)[0]
    assert votes.tolist() == plain_votes(circuit, windows)


PUSHER = r"""
#include <stdio.h>
#include "model.h"
int main(void) {
  static uint8_t workspace[MODEL_WORKSPACE_BYTES];
  model_state state;
  model_input reading[MODEL_CHANNELS];
  model_votes votes[MODEL_CLASSES] = {0};
  long count = 0;
  if (model_self_test(workspace)) return 1;
  for (model_reset(&state); fread(reading, sizeof reading, 1, stdin); ++count) {
    int32_t winner;
    if (count == 37) model_reset(&state);
    winner = model_push(&state, reading, votes, workspace);
    if (winner != -1) printf("%ld %ld %ld\n", count, (long)winner, (long)votes[1]);
  }
  return 0;
}
"""


@needs("cc")
@pytest.mark.parametrize(("stride", "form"), [(1, "loop"), (4, "loop"), (9, "straight"), (14, "loop")])
def test_pushed_readings_give_an_answer_for_each_window(stride, form, tmp_path):
    circuit, readings = reading_every_bit(sensor(9, stride, 2)), hard_windows(9, 2).reshape(-1, 2)
    circuit.export_c(tmp_path, test_vectors=5, form=form)
    (tmp_path / "main.c").write_text(PUSHER)
    (tmp_path / "readings").write_bytes(readings.tobytes())
    shell("cc", "-std=c99", *CHECKED, "-fsanitize=address", "main.c", "model.c", "-o", "main", cwd=tmp_path)
    with (tmp_path / "readings").open() as file:
        said = shell(tmp_path / "main", stdin=file).stdout
    lasts = [*range(8, 37, stride), *range(37 + 8, len(readings), stride)]
    votes = plain_votes(circuit, [readings[last - 8 : last + 1] for last in lasts])
    assert said.splitlines() == [f"{last} {np.argmax(own)} {own[1]}" for last, own in zip(lasts, votes, strict=True)]


def test_the_header_lists_the_channels():
    header = c_files(reading_every_bit(sensor(21, 5, 3)))["model.h"]
    assert header.isascii() and '0: "say \\042hi\\042", as value / 2\n' in header and ", as (value - 1) * 2\n" in header
    sizes = dict(re.findall(r"#define MODEL_(INPUTS|WINDOW|STRIDE|CHANNELS) (\d+)", header))
    assert sizes == {"INPUTS": "63", "WINDOW": "21", "STRIDE": "5", "CHANNELS": "3"}


@needs("cc")
def test_other_input_is_refused():
    circuit = reading_every_bit(sensor(2, 1, 1))
    with pytest.raises(ValueError, match="its input type is int16; got 'float32'"):
        c_files(circuit, input_type="float32")
    with pytest.raises(ValueError, match=r"expected int16 \[N, 2, 1\]"):
        CompiledC(circuit, form="loop").verify(circuit.encoding.random_rows(3))


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("window", "channels"), [(128, 6), (50, 3)])
def test_a_cortex_m0_gives_the_votes_within_the_estimates(window, channels, form):
    assert_bounds(summing_circuit(sensor(window, 1, channels), Target(4), 20, 4, 4), form=form)


@needs("arm-none-eabi-gcc")
def test_what_is_not_read_takes_no_code_and_nothing_divides(tmp_path):
    def symbols(circuit):
        source = circuit.export_c(tmp_path, form="loop")
        flags = ["-std=c99", *STRICT, "-Os", "-mcpu=cortex-m0plus", "-mthumb", "-c"]
        shell("arm-none-eabi-gcc", *flags, source, cwd=tmp_path)
        return shell("arm-none-eabi-nm", tmp_path / "model.o").stdout

    encoding, loops = sensor(21, 5, 3), r"lgn_(total|farthest|distance|unlike)"
    whole = symbols(reading_every_bit(encoding))
    assert len(re.findall(loops, whole)) == 4 and "div" not in whole
    bit = int(np.searchsorted(encoding.tests[:, 0], encoding.bank.index(Feature("motion", 1, 4))))
    one = Circuit([Stage(encoding.bits, np.array([1]), np.array([[bit]]))], 1, encoding)
    assert re.findall(loops, symbols(one)) == ["distance"]


AVR_MAIN = """
static const model_input readings[] PROGMEM = {READINGS};
static model_state state;
static void run(void) {
  model_input reading[MODEL_CHANNELS];
  model_votes votes[MODEL_CLASSES];
  size_t at;
  model_reset(&state);
  for (at = 0; at < sizeof readings / 2; at += MODEL_CHANNELS) {
    memcpy_P(reading, readings + at, sizeof reading);
    if (model_push(&state, reading, votes, workspace) >= 0) say(votes[1]);
  }
  say(model_self_test(workspace));
}
"""


@needs("avr-gcc", "simavr")
@pytest.mark.parametrize(("window", "form"), [(75, "program"), (64, "loop"), (75, "straight")])
def test_an_atmega328p_measures_every_feature_exactly(window, form, tmp_path):
    circuit, windows = reading_every_bit(sensor(window, window, 2), 2), hard_windows(window, 2)
    if form == "program":
        circuit = random_table_circuit(0, [circuit.encoding.bits, 60, 60], 2, circuit.encoding)
    circuit.export_c(tmp_path, test_vectors=4, form=form)
    said = on_avr(tmp_path, AVR_MAIN.replace("READINGS", ",".join(map(str, windows.ravel()))))
    assert said == [votes[1] for votes in plain_votes(circuit, windows)] + [0]


@needs("arduino-builder", "simavr")
def test_the_sketch_streams_six_channels_of_128_readings_on_an_uno(tmp_path):
    circuit = summing_circuit(sensor(128, 64, 6), Target(6), 25, 5, 4)
    line = first_line_of_sketch(circuit, tmp_path, form="loop")
    votes = np.array(plain_votes(circuit, [np.arange(1, 129)[:, None] * np.arange(1, 7) % 64 * 100]))
    assert f"{votes.argmax()} {100 * int(circuit.integer_probabilities(votes).max()) // 32768}%" in line


STREAMER = """
module bench;
  reg clock = 0, runs = 0;
  reg [16 * CHANNELS - 1:0] readings [0:COUNT - 1];
  wire [8 + 2 * BITS + (8 - 2 * BITS % 8) % 8 - 1:0] answer;
  wire is_ready, has_answer;
  integer sent = 0, received = 0;
  model_stream core(.aclk(clock), .aresetn(runs), .s_axis_tdata(readings[sent]), .s_axis_tlast(1'b0),
    .s_axis_tvalid(sent < COUNT), .s_axis_tready(is_ready), .m_axis_tdata(answer), .m_axis_tvalid(has_answer),
    .m_axis_tready(1'b1));
  initial $readmemh("readings", readings);
  always #1 clock = !clock;
  always @(posedge clock) begin
    runs <= 1;
    if (runs && is_ready && sent < COUNT) sent <= sent + 1;
    if (runs && has_answer) $display("=%0d", $signed(answer[8 + BITS +: BITS]));
    if (runs && has_answer) received <= received + 1;
    if (received == 11 || $time > 999999) $finish;
  end
endmodule
"""


@needs("iverilog")
@pytest.mark.parametrize(
    ("window", "channels", "kinds", "one_hot"),
    [
        (2, 1, tuple(NAMES), True),
        (19, 1, tuple(NAMES), False),
        (8, 3, ("agreement", "above"), False),
        (7, 2, ("agreement",), True),
    ],
)
def test_the_core_measures_every_feature_exactly(window, channels, kinds, one_hot, tmp_path):
    circuit = reading_every_bit(sensor(window, window, channels, kinds, one_hot), 2)
    windows, text = (
        hard_windows(window, channels),
        circuit.export_verilog(tmp_path).with_name("model_stream.v").read_text(),
    )
    readings = windows.reshape(-1, channels)
    (tmp_path / "readings").write_text("\n".join(one[::-1].astype(">i2").tobytes().hex() for one in readings))
    sizes = {"CHANNELS": channels, "COUNT": len(readings), "BITS": re.search(r"\[8 \+ (\d+) \* c", text)[1]}
    (tmp_path / "model_stream_tb.v").write_text(re.sub("|".join(sizes), lambda name: str(sizes[name[0]]), STREAMER))
    said = re.findall(r"=(-?\d+)", simulate_core(tmp_path))
    assert list(map(int, said)) == [votes[1] for votes in plain_votes(circuit, windows)]


@needs("iverilog")
@pytest.mark.parametrize(
    ("window", "stride", "channels", "pipeline"),
    [(2, 1, 1, 0), (8, 3, 4, 2), (11, 11, 3, 0), (6, 17, 2, 0), (5, 9999, 2, 0)],
)
def test_the_cores_bench_passes(window, stride, channels, pipeline, tmp_path):
    circuit = summing_circuit(sensor(window, stride, channels), Target(3), 5, 4, 3)
    circuit.export_verilog(tmp_path, pipeline=pipeline, test_vectors=12)
    assert "PASS: 12 samples" in simulate_core(tmp_path)


@needs("cc", "iverilog")
def test_a_circuit_that_reads_nothing_still_answers(tmp_path):
    encoding = sensor(6, 2, 2)
    stage = Stage(encoding.bits, np.array([15, 0]), np.zeros((2, 2), int))
    circuit = Circuit([stage], Head(Target(2), [1, 1], [3, 1]), encoding)
    for form in FORMS:
        assert CompiledC(circuit, None, STRICT, form=form).run(hard_windows(6, 2)[:1])[0].tolist() == [[3, 0]]
    circuit.export_verilog(tmp_path, test_vectors=1)
    assert "PASS: 2 samples" in simulate_core(tmp_path)


@needs("iverilog")
@pytest.mark.parametrize(
    "fault", [("takes & s_axis_tlast |", ""), ("moves = m_axis_tready |", "moves = 1 |"), ("STRIDE - 1", "STRIDE")]
)
def test_the_cores_bench_fails_on_a_broken_core(fault, tmp_path):
    circuit = summing_circuit(sensor(8, 3, 4), Target(3), 5, 4, 3)
    core = circuit.export_verilog(tmp_path, test_vectors=12).with_name("model_stream.v")
    core.write_text(core.read_text().replace(*fault))
    with pytest.raises(AssertionError, match="FAIL"):
        simulate_core(tmp_path)


@needs("yosys")
def test_luts_are_within_the_estimate():
    circuit = summing_circuit(sensor(50, 20, 3), Target(3), 8, 4, 3)
    measured = cross_tools.measure_luts(circuit)
    assert measured <= circuit.costs().luts <= 1.15 * measured
