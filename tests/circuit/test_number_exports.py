"""The exports of heads that predict numbers or labels."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from chips import STRICT, assert_bounds, first_line_of_sketch, on_avr, simulate_core, summing_circuit
from support import AWKWARD_NAMES, naive_votes, needs, shell

from lgn_lightning import Circuit
from lgn_lightning.circuit import Target
from lgn_lightning.circuit.encodings import Column, TableEncoding
from lgn_lightning.export import CompiledC, c_files, verilog_files

FORMS = ["program", "loop", "straight"]
TABLE = TableEncoding(
    tuple(Column(name, "number", (3, 40, 900, 7000), missing=0, whole=True, span=(0, 8191)) for name in "abcd")
)


@cache
def model(name):
    if name == "labels":
        return summing_circuit(TABLE, Target(["wet", "hot", "dark", "loud"], "labels"), 8, 4, 3)
    if name == "narrow":
        return summing_circuit(TABLE, Target(["depth"], "numbers"), 12, 5, 7, 4, 2**10)
    if name == "one":
        return summing_circuit(TABLE, Target(["price"], "numbers"), 8, 4, 15, 0.25, 2**20)
    own = summing_circuit(TABLE, Target(["x", *AWKWARD_NAMES[:2]], "numbers"), 9, 4, 15, 1, 2**20)
    return Circuit(own.stages, replace(own.head, tau=[1024, 0.5, 3], offset=[0, -1.5, 1e-7]), TABLE)


@needs("cc", "arm-none-eabi-gcc")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["labels", "narrow", "one", "several"])
def test_c_gives_the_sums_within_the_estimates(name, form):
    circuit, rows = model(name), np.random.default_rng(0).choice([3, 4, 41, 901, 7001], (99, 4))
    flags = ["-O0", *STRICT, "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
    compiled = CompiledC(circuit, 32, flags, form=form)
    expected = naive_votes(circuit, (rows[..., None] > [3, 40, 900, 7000]).reshape(99, 16)).tolist()
    assert compiled.run(rows)[0].tolist() == compiled.run(rows, one_by_one=True)[0].tolist() == expected
    assert_bounds(circuit, form=form)


@needs("avr-gcc", "simavr")
@pytest.mark.parametrize("form", FORMS)
def test_wide_sums_survive_a_16_bit_int(form, tmp_path):
    model("several").export_c(tmp_path, test_vectors=20, form=form)
    assert on_avr(tmp_path, "static void run(void) { say(model_self_test(workspace)); }") == [0]


@needs("iverilog")
@pytest.mark.parametrize("name", ["labels", "one", "several"])
def test_both_modules_pass_their_benches(name, tmp_path):
    model(name).export_verilog(tmp_path, test_vectors=24)
    shell("iverilog", "-g2001", "-o", "plain", "model_tb.v", "model.v", cwd=tmp_path)
    assert "PASS: 24" in shell("vvp", "plain", cwd=tmp_path).stdout and "PASS: 24" in simulate_core(tmp_path)


@needs("cc")
def test_the_macros_give_each_numbers_scale(tmp_path):
    model("several").export_c(tmp_path)
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\n'
        "#if MODEL_FRACTION_BITS_0 != 10 || MODEL_FRACTION_BITS_1 != -1 || defined(MODEL_FRACTION_BITS_2)\n"
        "#error\n#endif\n"
        "int main(void) { const double units[] = MODEL_UNITS, offsets[] = MODEL_OFFSETS;\n"
        'for (int i = 0; i < MODEL_NUMBERS; ++i) printf("%.17g ", 77 * units[i] + offsets[i]);\n}\n'
    )
    shell("cc", "-std=c99", *STRICT, "main.c", "-o", "main", cwd=tmp_path)
    said = list(map(float, shell(tmp_path / "main").stdout.split()))
    assert said == pytest.approx([77 / 1024, 152.5, 77 / 3 + 1e-7], rel=1e-14)


@pytest.mark.parametrize("name", ["labels", "several"])
def test_no_comment_speaks_of_a_class(name):
    verilog = verilog_files(model(name), test_vectors=1)
    for text in (c_files(model(name))["model.h"], verilog["model.v"], verilog["model_stream.v"]):
        assert text.isascii() and not re.search(r"\bclass\b", text)


@needs("arduino-builder", "simavr")
@pytest.mark.parametrize("name", ["labels", "several"])
def test_the_sketch_prints_them(name, tmp_path):
    circuit = model(name)
    line, votes = first_line_of_sketch(circuit, tmp_path), naive_votes(circuit, TABLE.expand(TABLE.random_rows(1)))[0]
    if name == "labels":
        applying = [label for label, own in zip(circuit.classes, votes, strict=True) if own > 0]
        assert 0 < len(applying) < 4 and re.search(r"Labels: ([a-z ]*)", line)[1].split() == applying
    else:
        numbers = list(map(float, re.findall(r" = (-?[\d]+\.\d+)", line)))
        assert numbers == pytest.approx(votes / [1024, 0.5, 3] + [0, -1.5, 0], rel=1e-6)
