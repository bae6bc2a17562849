"""The exported C, compiled and run."""

import numpy as np
import pytest
from support import (
    AWKWARD_NAMES,
    naive_votes,
    needs,
    random_circuit,
    random_sliding_circuit,
    random_table_circuit,
    shell,
)

from lgn_lightning.circuit.encodings import Column, ImageEncoding, TableEncoding
from lgn_lightning.export import CompiledC, c_dispatch
from lgn_lightning.export.c import c_files

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
IMAGES = ImageEncoding((3, 5, 5), (0.25, 0.5))


def table(whole):
    return TableEncoding(
        (
            Column(AWKWARD_NAMES[1], "number", (-2.5, 0.1, 7), whole=whole),
            Column(AWKWARD_NAMES[5], "category", categories=tuple(AWKWARD_NAMES)),
            Column("binned", "number", (1, 3), missing=1, one_hot=True, whole=True),
        )
    )


def circuit_for(encoding, classes=4):
    return random_circuit(0, [encoding.bits, 300, 300, 36 * 20], classes, encoding)


@needs("cc")
@pytest.mark.parametrize("word_bits", [None, 8, 16, 32, 64, 128, 256, 512])
@pytest.mark.parametrize("kind", ["gates", "windows", "tables"])
def test_every_word_size_gives_the_votes(word_bits, kind):
    circuit = {
        "gates": circuit_for(IMAGES),
        "windows": random_sliding_circuit(word_bits or 1, IMAGES.bit_shape, IMAGES),
        "tables": random_table_circuit(0, [IMAGES.bits, 90, 300], 4, IMAGES),
    }[kind]
    compiled = CompiledC(circuit, word_bits, ["-O1", *STRICT])
    for count in (0, 1, 7, 33, 513):
        pixels = np.random.default_rng(count).integers(256, size=(count, 75), dtype=np.uint8)
        expected = naive_votes(circuit, np.hstack([pixels > 63, pixels > 127]))
        for one_by_one in (False, True):
            votes, winners = compiled.run(pixels, one_by_one)
            assert (votes.tolist(), winners.tolist()) == (expected.tolist(), expected.argmax(1).tolist())


@pytest.mark.parametrize("compiler", [pytest.param(name, marks=needs(name)) for name in ("gcc", "clang")])
@pytest.mark.parametrize("kind", ["gates", "windows", "tables", "columns"])
def test_a_large_circuit_gives_its_votes_with_and_without_the_copy_for_avx2(compiler, kind, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr(c_dispatch, "_FEWEST_NODES", 0)
    circuit = {
        "gates": circuit_for(IMAGES),
        "windows": random_sliding_circuit(1, IMAGES.bit_shape, IMAGES),
        "tables": random_table_circuit(0, [IMAGES.bits, 90, 300], 4, IMAGES),
        "columns": circuit_for(table(whole=False)),
    }[kind]
    assert "lgn_run_blocks_avx2" in c_files(circuit)["model.c"]
    for flags in ([], ["-DMODEL_NO_DISPATCH"]):
        CompiledC(circuit, flags=["-O1", *STRICT, *flags]).verify(circuit.encoding.random_rows(600))


@needs("cc")
@pytest.mark.parametrize("seed", range(40))
def test_loops_over_windows_give_the_votes_of_unfold(seed):
    circuit, bits = random_sliding_circuit(seed, (2, 7, 6)), np.random.default_rng(seed).random((70, 84)) < 0.5
    compiled = CompiledC(circuit, 64, ["-O0"])
    for one_by_one in (False, True):
        assert compiled.run(bits, one_by_one)[0].tolist() == naive_votes(circuit, bits).tolist()


@needs("cc")
@pytest.mark.parametrize("flags", [["-O2"], ["-O2", "-ffinite-math-only", "-fno-signed-zeros"]])
def test_c_and_python_encode_every_number_alike(flags):
    circuit = circuit_for(table(whole=False))
    edges = np.array([-2.5, 0.1, 7])
    numbers = [
        *edges,
        *np.nextafter(edges, np.inf),
        *np.nextafter(edges, -np.inf),
        np.nan,
        -np.nan,
        np.inf,
        -np.inf,
        -0.0,
    ]
    rows = np.array([(a, b, c) for a in numbers for b in (0, 8, -1, 99, np.nan) for c in (1, 2, 3, 4, np.nan)])
    categories = [None if np.isnan(index) else [*AWKWARD_NAMES, "new"][int(min(index, 9))] for index in rows[:, 1]]
    frame = dict(zip(circuit.encoding.layout, [rows[:, 0], categories, rows[:, 2]], strict=True))
    for one_by_one in (False, True):
        assert (
            CompiledC(circuit, flags=flags).run(rows, one_by_one)[0].tolist() == circuit.predict_votes(frame).tolist()
        )


@needs("cc")
def test_whole_numbers_need_no_floating_point(tmp_path):
    circuit = circuit_for(table(whole=True))
    rows = np.array([(a, 2, c) for a in range(-4, 9) for c in range(5)] + [(-(2**31),) * 3])
    frame = {name: [*rows[:-1, index], None] for index, name in enumerate(circuit.encoding.layout)}
    frame[AWKWARD_NAMES[5]] = [AWKWARD_NAMES[2]] * (len(rows) - 1) + [None]
    assert CompiledC(circuit).run(rows)[0].tolist() == circuit.predict_votes(frame).tolist()
    assert "double" not in circuit.export_c(tmp_path).read_text()


MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
#include "first.h"
#include "second.h"
#include "third.h"
#include "fourth.h"

#define RUN(name, NAME) { \
  const size_t count = 131; \
  name##_input *inputs = (name##_input *)calloc(count * NAME##_INPUTS, sizeof *inputs); \
  uint32_t *classes = (uint32_t *)malloc(count * 4); \
  name##_votes *votes = (name##_votes *)malloc(count * 4 * NAME##_CLASSES); \
  char *small = (char *)malloc(NAME##_WORKSPACE_BYTES), *large = (char *)malloc(NAME##_BATCH_WORKSPACE_BYTES + 1); \
  if (name##_self_test(small)) return 1; \
  name##_predict_batch(inputs, count, classes, votes, large + 1); \
  name##_predict_batch(inputs, count, NULL, NULL, large + 1); \
  if (classes[count - 1] != name##_predict(inputs, NULL, small)) return 2; \
  free(inputs), free(classes), free(votes), free(small), free(large); }

int main(void) {
  RUN(first, FIRST) RUN(second, SECOND) RUN(third, THIRD) RUN(fourth, FOURTH)
  if (first_class_name(FIRST_CLASSES) || second_category(1, "new") != -1 || second_category(0, "") != -1) return 3;
  for (uint32_t i = 0; i < FIRST_CLASSES; ++i)
    printf("%s=%d;", first_class_name(i), (int)second_category(1, first_class_name(i)));
  return 0;
}
"""


@pytest.mark.parametrize(
    ("compiler", "cpp"),
    [pytest.param("gcc", "g++", marks=needs("gcc", "g++")), pytest.param("clang", "clang++", marks=needs("clang"))],
)
def test_four_models_link_into_cpp_and_pass_the_sanitizers(compiler, cpp, tmp_path):
    circuits = {
        "first": circuit_for(IMAGES, AWKWARD_NAMES),
        "second": random_table_circuit(0, [table(False).bits, 50, 90], 3, table(False), "numbers"),
        "third": random_circuit(0, [1, 1], 1, gates=[15]),
        "fourth": random_sliding_circuit(7, IMAGES.bit_shape, IMAGES),
    }
    sanitize = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    sources = [circuit.export_c(tmp_path, name, test_vectors=9) for name, circuit in circuits.items()]
    (tmp_path / "main.cpp").write_text(MAIN)
    shell(compiler, "-std=c99", *STRICT, *sanitize, "-c", *sources, cwd=tmp_path)
    shell(cpp, *STRICT, *sanitize, "main.cpp", *tmp_path.glob("*.o"), "-o", "main", cwd=tmp_path)
    assert shell(tmp_path / "main").stdout == "".join(f"{name}={index};" for index, name in enumerate(AWKWARD_NAMES))
    for optimisation in ("-O2", "-O3"):
        shell(compiler, "-std=c99", *STRICT, optimisation, "-c", *sources, cwd=tmp_path)


@needs("arm-none-eabi-gcc")
@pytest.mark.parametrize(
    "circuit",
    [
        circuit_for(IMAGES),
        circuit_for(table(whole=True)),
        random_sliding_circuit(7, (1, 9, 9)),
        random_table_circuit(0, [20, 50, 90], 3),
    ],
)
def test_cortex_m0_needs_no_ram_of_its_own_and_no_float_routines(circuit, tmp_path):
    source = circuit.export_c(tmp_path)
    shell("arm-none-eabi-gcc", "-std=c99", *STRICT, "-Os", "-mcpu=cortex-m0plus", "-mthumb", "-c", source, cwd=tmp_path)
    _, data, bss = shell("arm-none-eabi-size", tmp_path / "model.o").stdout.splitlines()[1].split()[:3]
    assert (data, bss) == ("0", "0")
    needed = set(shell("arm-none-eabi-nm", "-u", tmp_path / "model.o").stdout.split()) - {"U"}
    assert {name for name in needed if not name.startswith("__gnu_thumb1_case")} <= {"memset", "memcpy", "strcmp"}


@needs("cc")
def test_a_header_from_another_export_does_not_compile(tmp_path):
    source = circuit_for(IMAGES).export_c(tmp_path)
    text = source.read_text()
    circuit_for(IMAGES, 2).export_c(tmp_path)
    source.write_text(text)
    with pytest.raises(AssertionError, match="different exports"):
        shell("cc", "-fsyntax-only", source)


@needs("cc")
def test_verify_notices_a_difference():
    compiled = CompiledC(circuit_for(IMAGES))
    compiled._circuit = random_circuit(1, [IMAGES.bits, 40], 4, IMAGES)
    with pytest.raises(RuntimeError, match="disagrees"):
        compiled.verify(np.zeros((3, 75), np.uint8))


@pytest.mark.parametrize(
    "options", [{"prefix": "1st"}, {"prefix": "a;b"}, {"prefix": "../x"}, {"prefix": "lgn"}, {"word_bits": 24}]
)
def test_bad_options(options, tmp_path):
    with pytest.raises(ValueError, match=next(iter(options))):
        circuit_for(IMAGES).export_c(tmp_path, **options)
    assert not any(tmp_path.iterdir())
