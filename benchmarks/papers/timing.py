"""Inference times of exported C, as the Łukasiewicz paper compares them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from lgn_lightning import Circuit
from lgn_lightning.circuit.netlist import Netlist
from lgn_lightning.export import CompiledC

from ..measure import times_per_call

VARIANTS = ("ns, 8-bit", "ns, 64-bit", "ns, 64-bit, unsimplified")
RUNS = 30


def unsimplified(circuit: Circuit) -> Circuit:
    """A stand-in with the work of the whole network: every gate is one AND of its two wires, and nothing is folded."""
    inputs = circuit.encoding.bits
    operands, start, end = [], 1, inputs + 1
    for stage in circuit.stages:
        operands.append(2 * (start + stage.wires.astype(np.int64)))
        start, end = end, end + stage.outputs
    levels = np.cumsum([0, *(stage.outputs for stage in circuit.stages)])
    voters, head = 2 * np.arange(start, end), circuit.head
    kinds, starts = (np.zeros(levels[-1], bool), np.zeros(levels[-1], np.uint64)), np.cumsum([0, *head.groups])
    copy = Circuit(circuit.stages, circuit.classes)
    copy.netlist = Netlist(inputs, *kinds, np.hstack(operands), levels, voters, head.weights, starts, head.bias)
    return copy


def time_circuits(circuits: dict[str, Circuit]) -> dict[str, dict[str, list[float]]]:
    """By method and variant, the nanoseconds a sample of each run. Rows of bits go in, and votes come out."""
    calls: dict[Any, Callable[[], Any]] = {}
    samples = 0
    for method, circuit in circuits.items():
        on_bits = Circuit(circuit.stages, circuit.classes)
        samples = 128 if circuit.stages[0].outputs > 1000 else 8192
        rows = on_bits.encoding.random_rows(samples)
        for variant, version, word_bits in zip(
            VARIANTS, [on_bits, on_bits, unsimplified(on_bits)], [8, 64, 64], strict=True
        ):
            calls[method, variant] = partial(CompiledC(version, word_bits).run, rows)
    times = times_per_call(calls, RUNS, burst=0.002)
    return {
        method: {variant: [1e9 * value / samples for value in times[method, variant]] for variant in VARIANTS}
        for method in circuits
    }


def show(nanoseconds: float) -> str:
    return f"{nanoseconds:,.{int(nanoseconds < 100)}f}"


def significance(times: dict[str, list[float]]) -> dict[str, dict[str, int]]:
    """Two-sided Mann-Whitney tests of each pair, Bonferroni-corrected: * p < 0.05, ** p < 0.001, *** p < 0.0001."""
    pairs = len(times) * (len(times) - 1) // 2

    def stars(first: list[float], second: list[float]) -> int:
        p = max(pairs, 1) * float(stats.mannwhitneyu(first, second).pvalue)
        return sum(p < level for level in (0.05, 0.001, 0.0001))

    return {method: {name: stars(own, other) for name, other in times.items()} for method, own in times.items()}
