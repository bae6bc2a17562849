"""`lgn predict`"""

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..hub import load_circuit
from .inputs import read_inputs


def csv_cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers such as -1 stay as they are."""
    text = str(value)
    if re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[+-]?((\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?)?", text):
        text = f"'{text}"
    # Semicolons and tabs split cells too, in some spreadsheets.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]|^$', text) else text


def run(model: str, files: Sequence[str], votes: bool, probabilities: bool, **table_format: Any) -> None:
    circuit = load_circuit(model)
    labels = pa.array([csv_cell(label) for label in circuit.classes])
    output = sys.stdout.buffer
    for number, (prepared, paths) in enumerate(read_inputs(circuit.encoding, files, **table_format)):
        counts, winners = circuit.run(prepared)
        columns = {"file": pa.array([csv_cell(path) for path in paths])} if paths else {}
        columns["prediction"] = labels.take(winners.numpy())
        extras = {"votes": counts} if votes else {}
        extras |= {"probability": circuit.probabilities(counts).round(decimals=6)} if probabilities else {}
        for name, values in extras.items():
            for label, column in zip(circuit.classes, np.ascontiguousarray(values.numpy().T), strict=True):
                columns[f"{name}_{label}"] = pa.array(column).cast(pa.string())
        lines = [",".join(map(csv_cell, columns))] * (number == 0)
        lines += pc.binary_join_element_wise(*columns.values(), ",").to_pylist()
        output.write("\n".join([*lines, ""]).encode())
    output.flush()
