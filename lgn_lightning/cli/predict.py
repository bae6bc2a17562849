"""`lgn predict`"""

import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..circuit import Circuit
from ..hub import load_circuit
from ..readers.frames import select_columns
from ..readers.inputs import Chunk, read_inputs


def csv_cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers such as -1 stay as they are."""
    text = str(value).encode(errors="replace").decode()
    if re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(r"[+-]?((\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?)?", text):
        text = f"'{text}"
    # Semicolons and tabs split cells too, in some spreadsheets.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]|^$', text) else text


def _origin(chunk: Chunk, numbered: bool, keep: Sequence[str]) -> dict[str, Any]:
    """The columns that say which input a prediction is for."""
    files = pa.array([csv_cell(file) for file in chunk.files])
    columns = {"file": files} if chunk.numbers is None else {}
    if numbered and chunk.numbers is not None:
        columns = {"file": files[0], "line": pa.array(chunk.numbers).cast(pa.string())}
    if keep and chunk.table is None:
        raise ValueError("--keep copies a column, so it needs a table")
    for name, cells in zip(keep, select_columns(chunk.table, keep).columns if keep else (), strict=True):
        copied = ["" if cell in (None, "") else csv_cell(cell) for cell in cells.cast(pa.string()).to_pylist()]
        columns[f"input_{name}" if name in (*columns, "prediction") else name] = pa.array(copied, pa.string())
    return columns


def _by_sum(prefix: str, circuit: Circuit, values: np.ndarray) -> dict[str, Any]:
    columns = zip(circuit.classes, np.ascontiguousarray(values.T), strict=True)
    return {f"{prefix}{name}": pa.array(column).cast(pa.string()) for name, column in columns}


def run(
    model: str,
    files: Sequence[str],
    votes: bool,
    probabilities: bool,
    numbered: bool,
    keep: list[str],
    **table_format: Any,
) -> None:
    circuit = load_circuit(model)
    labels = pa.array([csv_cell(label) for label in circuit.classes])
    output = sys.stdout.buffer
    for number, chunk in enumerate(read_inputs(circuit.encoding, files, **table_format)):
        counts, winners = circuit.run(chunk.rows)
        columns = _origin(chunk, numbered, keep)
        if circuit.head.target.kind == "classes":
            columns["prediction"] = labels.take(winners)
        else:
            decided = circuit.head.decide(counts, winners)
            answers = _by_sum("", circuit, decided.astype(np.uint8) if decided.dtype == bool else decided)
            answers = answers if len(answers) > 1 else {"prediction": answers.popitem()[1]}
            columns = {f"input_{name}" if name in answers else name: cells for name, cells in columns.items()} | answers
        columns |= _by_sum("votes_", circuit, counts) if votes else {}
        columns |= _by_sum("probability_", circuit, circuit.probabilities(counts).round(6)) if probabilities else {}
        lines = [",".join(map(csv_cell, columns))] * (number == 0)
        lines += pc.binary_join_element_wise(*columns.values(), ",").to_pylist()
        output.write("\n".join([*lines, ""]).encode())
    output.flush()
