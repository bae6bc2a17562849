"""Fits to a budget beside emlearn on a Cortex-M0+, and beside conifer on an FPGA. Every cost is measured.

Our budget is a quarter of the peer's flash or LUTs, and as many instructions. conifer needs GHDL.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

from lgn_lightning import LogicGateClassifier
from lgn_lightning.export import cross_tools

from .measure import markdown
from .refitting import tables

_LARGEST = 16_000
_CALLER = """
#include "forest.h"
__attribute__((section(".init"))) int32_t start(const int16_t *input) { return forest_predict(input, %d); }
"""


def as_integers(train: pd.DataFrame, test: pd.DataFrame) -> list[np.ndarray]:
    """Even int16, as small as they can be, so that the peers' thresholds are whole."""
    both = pd.concat([train, test]).drop(columns="target")
    x = both.apply(lambda column: column.cat.codes if column.dtype == "category" else column).to_numpy(float)
    largest = np.abs(x).max(0).clip(1e-9)
    is_small = (x == x.round()).all(0) & (largest <= _LARGEST)
    return np.split(2 * (x * np.where(is_small, 1, _LARGEST / largest)).round().astype(np.int16), [len(train)])


def forest(train: pd.DataFrame, test: pd.DataFrame, trees: int) -> tuple[float, int, int]:
    """The accuracy, flash and instructions of emlearn's inline code, on the test rows."""
    import emlearn

    x, test_x = as_integers(train, test)
    model = RandomForestClassifier(trees, max_depth=8, random_state=0).fit(x, train.target)
    source = emlearn.convert(model, method="inline").save(name="forest", include_proba=False)
    program = cross_tools.CortexM0({"forest.h": source, "caller.c": _CALLER % x.shape[1]})
    calls = program.calls([(row.tobytes(),) for row in test_x])
    accuracy = (model.classes_[[call.result for call in calls]] == test.target).mean()
    return accuracy, len(program.image), max(call.instructions for call in calls)


def boosted_trees(train: pd.DataFrame, test: pd.DataFrame) -> tuple[float, int]:
    """The accuracy in floating point, and the LUTs of conifer's VHDL at its default precision of 18 bits."""
    import conifer

    x, test_x = (rows / 256 for rows in as_integers(train, test))
    model = GradientBoostingClassifier(
        n_estimators=20, learning_rate=0.2, max_depth=3, min_samples_leaf=20, random_state=0
    )
    model.fit(x, train.target)
    # conifer's own converter needs the headers of AMD's tools.
    converter = SimpleNamespace(
        width=18, integer_bits=8, fractional_bits=10, to_int=lambda value: int(np.clip(value, -128, 127) * 2**10 // 1)
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("conifer.backends.vhdl.writer.FixedPointConverter", lambda _: converter),
    ):
        config = conifer.backends.vhdl.auto_config() | {"OutputDir": folder}
        conifer.converters.convert_from_sklearn(model, config).write()
        firmware = Path(folder, "firmware")
        parts = [
            "Constants",
            "Types",
            "Split",
            "Tree",
            "AddReduce",
            "BDT",
            *(path.stem for path in firmware.glob("Arrays*")),
        ]
        command = ["ghdl", "--synth", "--std=08", "--out=verilog", *(f"{part}.vhd" for part in [*parts, "BDTTop"])]
        verilog = subprocess.run(
            [*command, "-e", "BDTTop"], cwd=firmware, check=True, stdout=subprocess.PIPE, text=True
        )
    return model.score(test_x, test.target), cross_tools.count_luts({"top.v": verilog.stdout}, "BDTTop")


def ours(train: pd.DataFrame, test: pd.DataFrame, **budget: Any) -> tuple[Any, str, str]:
    start = time.perf_counter()
    model = LogicGateClassifier(random_state=0, **budget).fit(train.drop(columns="target"), train.target)
    seconds, accuracy = time.perf_counter() - start, model.score(test.drop(columns="target"), test.target)
    return model.model_.to_circuit(), f"{100 * accuracy:.1f}", f"{seconds:.0f}"


def on_cortex(name: str, train: pd.DataFrame, test: pd.DataFrame) -> Iterator[list[str]]:
    for trees in (10, 40):
        accuracy, flash, instructions = forest(train, test, trees)
        circuit, own, seconds = ours(train, test, max_flash=flash // 4, max_instructions=instructions)
        found = cross_tools.measure_on_cortex(circuit)
        costs = found["flash"], flash, found["instructions"], instructions
        yield [f"{name}, {trees} trees", own, f"{100 * accuracy:.1f}", *map("{:,}".format, costs), seconds]


def on_fpga(name: str, train: pd.DataFrame, test: pd.DataFrame) -> Iterator[list[str]]:
    accuracy, luts = boosted_trees(train, test)
    circuit, own, seconds = ours(train, test, max_luts=luts // 4)
    yield [name, own, f"{100 * accuracy:.1f}", f"{cross_tools.measure_luts(circuit):,}", f"{luts:,}", seconds]


PARTS = {
    "cortex": (on_cortex, ["Accuracy, %", "emlearn", "Flash, bytes", "emlearn", "Instructions", "emlearn"]),
    "fpga": (on_fpga, ["Accuracy, %", "conifer", "LUTs", "conifer"]),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chips", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of benchmark data")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    for rows_of, header in map(PARTS.__getitem__, options.parts):
        rows = [row for table in tables(options.data) for row in rows_of(*table)]
        print(markdown(["Table", *header, "Our fit, s"], rows), flush=True)


if __name__ == "__main__":
    main()
