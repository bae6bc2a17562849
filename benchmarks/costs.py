"""Fits the cost model's rates to the real tools, and shows how far above those its estimates lie.

It prints the tables of `export/c_costs.py` and `export/rtl_costs.py`.
"""

import argparse
import math
import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linprog

from lgn_lightning import Circuit
from lgn_lightning.circuit.deployment import FORMS, INPUT_TYPES
from lgn_lightning.export import c_costs, cross_tools, rtl_costs
from lgn_lightning.export.c_plan import CPlan

from . import cost_samples

Sample = tuple[str, Counter[str], dict[str, int]]
_MARGIN, _TINY, _MOST_SYNTHESISED_NODES = 1.02, 100, 1500
_WHOLE_LUTS = ("table", "counter bit", "comparator")  # so that they cannot stand in for each other


def fit_rates(samples: Sequence[Sample], cost: str) -> dict[str, float]:
    """Those with the least sum of the worst and the mean excess, under which no estimate is too low."""
    names = sorted({name for _, parts, _ in samples for name in +parts})
    counts = np.array([[parts[name] for name in names] for _, parts, _ in samples], float)
    truth = np.array([found[cost] for _, _, found in samples])
    # A few units more must not count for much in the tiniest circuits.
    scale = truth + _TINY
    fixed = {
        "data": (float(cost == "flash"),) * 2,
        "second half": (4 * (cost == "instructions"),) * 2,
        "step": (1 + (cost == "flash"), None),
        "shared": (-1, 0),
        "core shared": (-1, 0),
    }
    bounds = [fixed.get(name, (int(cost == "luts" and name.endswith(_WHOLE_LUTS)), None)) for name in names]
    matrix = np.block([[counts, -scale[:, None]], [-counts, 0 * scale[:, None]]])
    aim = [*5 * (counts / scale[:, None]).mean(0), 1]
    rates = linprog(aim, matrix, np.r_[truth, -truth], bounds=[*bounds, (0, None)]).x
    pairs = zip(names, rates, strict=False)
    return {
        name: 1 if name == "data" else math.ceil(100 * max(rate, rate * _MARGIN)) / 100 for name, rate in pairs if rate
    }


def report(samples: Sequence[Sample], cost: str, rates: dict[str, float]) -> None:
    ratios = sorted((c_costs.priced(parts, rates) / found[cost], name) for name, parts, found in samples)
    print(
        f"# {cost}, {len(ratios)} samples: from {ratios[0][0]:.2f} through {ratios[len(ratios) // 2][0]:.2f} to",
        end=" ",
    )
    print(*(f"{ratio:.2f} ({name})" for ratio, name in ratios[:-6:-1]), sep=", ")


def on_cortex(name: str, circuit: Circuit) -> list[Sample]:
    samples = []
    for input_type, form in product(INPUT_TYPES, FORMS):
        with suppress(ValueError):
            parts = c_costs.c_parts(CPlan.of(circuit, input_type, form))
            found = cross_tools.measure_on_cortex(circuit, 24, input_type=input_type, form=form)
            samples.append((f"{name}, {input_type}, {form}", parts, found))
    return samples


def on_fpga(name: str, circuit: Circuit) -> list[Sample]:
    if circuit.netlist.nodes > _MOST_SYNTHESISED_NODES:
        return []
    return [(name, rtl_costs.rtl_parts(circuit), {"luts": max(cross_tools.measure_luts(circuit), 1)})]


def measured(measure: Any, circuits: dict[str, Circuit]) -> Iterator[Sample]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for samples in pool.map(measure, circuits, circuits.values()):
            yield from samples


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.costs", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of benchmark data")
    parser.add_argument("--seed", type=int, default=0, help="any other gives circuits that the rates have not seen")
    options = parser.parse_args()
    circuits = dict(cost_samples.circuits(options.data, options.seed))
    tables = {"flash": c_costs.BYTES, "instructions": c_costs.INSTRUCTIONS, "luts": rtl_costs.LUTS}
    for measure, costs in [(on_cortex, ["flash", "instructions"]), (on_fpga, ["luts"])]:
        samples = list(measured(measure, circuits))
        for cost in costs:
            report(samples, cost, tables[cost])
            print(rates := fit_rates(samples, cost))
            report(samples, cost, rates)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
