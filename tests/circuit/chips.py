"""Builds and runs exports on emulated chips, for the tests in this folder."""

import re
import subprocess

import numpy as np
from support import shell

from lgn_lightning import Circuit
from lgn_lightning.circuit.terms import Terms
from lgn_lightning.export import cross_tools

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
_SIMAVR = ["simavr", "-m", "atmega328p", "-f", "16000000"]
_AVR_MAIN = r"""
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include "model.h"
static uint8_t workspace[MODEL_WORKSPACE_BYTES];
static void put(char letter) { while (!(UCSR0A & 1 << UDRE0)) {} UDR0 = letter; }
static void digits(uint32_t number) { if (number > 9) digits(number / 10); put('0' + number % 10); }
static void say(int32_t n) { put('='), put(n < 0 ? '-' : '+'), digits(n < 0 ? -n : n), put('\n'); }
static void run(void);
int main(void) { UCSR0B = 1 << TXEN0, run(), put('\n'); sleep_mode(); }
"""


def summing_circuit(encoding, target, terms, fan_in, bits, tau=2, bias=9):
    """Terms that each add a random value of so many bits to one sum. No input is read twice before all are."""
    generator, shape = np.random.default_rng(terms), (terms, 2**fan_in)
    wires = np.resize(generator.permutation(encoding.bits), (terms, fan_in))
    # The second sum gets every term where there are two, as in a boosted model.
    sums = np.broadcast_to(np.arange(terms)[:, None] % len(target) | (len(target) == 2), shape)
    values = generator.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape)
    made = Terms(wires, sums, values, generator.integers(-bias, bias, len(target)))
    stage, head = made.to_tables(encoding.bits, target, tau)
    return Circuit([stage], head, encoding)


def assert_bounds(circuit, **options):
    estimate = circuit.costs(**options)
    for name, measured in cross_tools.measure_on_cortex(circuit, **options).items():
        assert measured <= getattr(estimate, name) <= 1.15 * measured + 128 * (name == "ram"), name


def on_avr(folder, code):
    """The numbers that the function `run` in this code says on an ATmega328P, beside the folder's model.c."""
    (folder / "main.c").write_text(_AVR_MAIN + code)
    shell("avr-gcc", "-std=c99", *STRICT, "-Os", "-mmcu=atmega328p", "-c", "model.c", cwd=folder)
    shell("avr-gcc", "-Os", "-mmcu=atmega328p", "main.c", "model.o", "-o", "main.elf", cwd=folder)
    result = shell(*_SIMAVR, "main.elf", cwd=folder)
    return list(map(int, re.findall(r"=([-+]\d+)", result.stdout + result.stderr)))


def first_line_of_sketch(circuit, folder, **options):
    sketch = circuit.export_arduino(folder / "libraries" / "pump", "pump", **options)
    (folder / "build").mkdir()
    folders = ["-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"]
    folders += ["-tools", "/usr/bin", "-libraries", folder / "libraries", "-build-path", folder / "build"]
    # Debian's core needs a macro that its own compiler has only in C.
    board = ["-fqbn", "arduino:avr:uno", "-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=9"]
    shell("arduino-builder", *folders, *board, sketch)
    command = ["timeout", "20", *_SIMAVR, folder / "build" / "classify.ino.elf"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as uno:
        line = uno.stderr.readline()
        uno.terminate()
    return line


def simulate_core(folder):
    shell("iverilog", "-g2001", "-o", "simulation", "model_stream_tb.v", "model_stream.v", cwd=folder)
    return shell("vvp", "simulation", cwd=folder).stdout
