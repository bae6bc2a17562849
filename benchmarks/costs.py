"""Fits the cost model's rates to the real tools, and shows how far above those its estimates lie.

It prints the tables of `export/c_costs.py` and `export/rtl_costs.py`. A family of samples fits only the rates of its
own parts, and takes the others as they stand: so fit the trained family first.
"""

import argparse
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice, product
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
_MOST_SLACK, _MOST_SYNTHESISED = 24, 36  # for a generated family
_SLACK = {"flash": 0.02, "instructions": 0.02, "luts": 0.04}
_FREE_PARTS = {"flash": "sensor .*(reading|feature|test|byte|division)", "instructions": "sensor .* code", "luts": ""}
_WHOLE_LUTS = ("table", "counter bit", "comparator")  # so that they cannot stand in for each other
# Counted in the loops of ops/runtime/features.h, as compiled.
_PER_READING = {"total": 5, "farthest": 9, "distance": 10, "unlike": 11, "mask": 2, "flip": 1, "far": 2}
_OWN_PARTS = {"sensors": "^sensor ", "numbers": "plain whole|plain wide|one sum|number bit|number loop"}
# These correct a rate that was fitted with other code in it.
_CORRECTIONS = re.compile("^sensor (program|loop|straight)$|one sum|plain whole loop")
TABLES = {"flash": c_costs.BYTES, "instructions": c_costs.INSTRUCTIONS, "luts": rtl_costs.LUTS}


def family_of(part: str) -> str:
    return next((family for family, own in _OWN_PARTS.items() if re.search(own, part)), "trained")


def fit_rates(samples: Sequence[Sample], cost: str, family: str) -> dict[str, float]:
    """Those with the least sum of the worst and the mean excess, under which no estimate is too low."""
    held = {name: rate for name, rate in TABLES[cost].items() if family_of(name) != family}
    names = sorted({name for _, parts, _ in samples for name in +parts if family_of(name) == family})
    samples = [sample for sample in samples if any(sample[1][name] for name in names)]
    counts = np.array([[parts[name] for name in names] for _, parts, _ in samples], float)
    truth = np.array([found[cost] for _, _, found in samples])
    # A few units more must not count for much in the tiniest circuits.
    scale = truth + _TINY
    # The held rates get no further margin, so a little more is asked of the others.
    slack = (_SLACK[cost] * truth).clip(max=_MOST_SLACK) * (family != "trained")
    left = truth + slack - [sum(parts[name] * rate for name, rate in held.items()) for _, parts, _ in samples]
    fixed: dict[str, tuple[float | None, float | None]] = {
        "data": (float(cost == "flash"),) * 2,
        "second half": (4 * (cost == "instructions"),) * 2,
        "step": (1 + (cost == "flash"), None),
        "shared": (-1, 0),
        "core shared": (-1, 0),
        "sensor range": (0, 1),
        **{name: (0, 0) for name in names if re.fullmatch(_FREE_PARTS[cost], name)},
        **{f"sensor {loop} reading": (n, n) for loop, n in _PER_READING.items() if cost == "instructions"},
        **dict.fromkeys(filter(_CORRECTIONS.search, names), (None, None)),
    }
    bounds = [fixed.get(name, (int(cost == "luts" and name.endswith(_WHOLE_LUTS)), None)) for name in names]
    matrix = np.block([[counts, -scale[:, None]], [-counts, 0 * scale[:, None]]])
    aim = [*5 * (counts / scale[:, None]).mean(0), 1]
    rates = linprog(aim, matrix, np.r_[left, -left], bounds=[*bounds, (0, None)]).x
    pairs = zip(names, rates, strict=False)
    return held | {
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


def measured(measure: Any, circuits: dict[str, Circuit], jobs: int) -> Iterator[Sample]:
    with ThreadPoolExecutor(jobs) as pool:
        for samples in pool.map(measure, circuits, circuits.values()):
            yield from samples


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.costs", description=__doc__)
    parser.add_argument("--family", choices=["trained", *_OWN_PARTS], default="trained", help="of the samples")
    parser.add_argument("--data", type=Path, help="the folder of benchmark data, which the trained family needs")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="the tools to run at once")
    parser.add_argument("--seed", type=int, default=0, help="any other gives circuits that the rates have not seen")
    options = parser.parse_args()
    if options.family != "trained":
        circuits = dict(getattr(cost_samples, options.family)(options.seed))
    elif options.data:
        circuits = dict(cost_samples.trained(options.data, options.seed))
    else:
        parser.error("the trained family needs --data")
    fewer = circuits if options.family == "trained" else dict(islice(circuits.items(), _MOST_SYNTHESISED))
    for measure, chosen, costs in [(on_cortex, circuits, ["flash", "instructions"]), (on_fpga, fewer, ["luts"])]:
        samples = list(measured(measure, chosen, options.jobs))
        for cost in costs:
            report(samples, cost, TABLES[cost])
            print(rates := dict(sorted(fit_rates(samples, cost, options.family).items())))
            report(samples, cost, rates)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
