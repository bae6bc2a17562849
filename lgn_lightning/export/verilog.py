"""A circuit as synthesizable Verilog-2001: a module on encoded bits, a streaming core on raw samples, and benches."""

from itertools import accumulate
from typing import Any

import numpy as np

from ..circuit import Circuit
from ..circuit.encodings import SensorEncoding
from ..common.checks import whole_number
from ..common.memory import without_collection
from .rtl import Module, Value
from .rtl_bench import Traffic, sample_traffic, sensor_traffic
from .rtl_features import FeatureSteps
from .rtl_inputs import fields_of, input_bits
from .rtl_votes import class_bits, vote_bits, votes_and_winner
from .text import SINGULAR, checked_prefix, render

CORE_LEVELS = 1
_PORT = "s_axis_tdata"


@without_collection()  # it would go through millions of wires again and again
def verilog_files(circuit: Circuit, prefix: str = "model", pipeline: int = 0, test_vectors: int = 64) -> dict[str, str]:
    """The text of the two modules and of their test benches, by file name."""
    whole_number("pipeline", pipeline, 0)
    head, prepared = circuit.head, circuit.encoding.random_rows(whole_number("test_vectors", test_vectors, most=2**16))
    shared: dict[str, Any] = {
        "name": checked_prefix(prefix),
        "circuit": circuit,
        "encoding": circuit.encoding,
        "head": head,
        "sums": len(head.target),
        "vote_bits": vote_bits(head),
        "class_bits": class_bits(head),
        "one": SINGULAR[head.target.kind],
    }
    parts = {"": _module(circuit, pipeline, prepared), "_stream": _core(circuit, pipeline or CORE_LEVELS, prepared)}
    return {
        f"{prefix}{part}{ending}": render(f"model{part}{ending}", **shared, **values)
        for part, values in parts.items()
        for ending in (".v", "_tb.v")
    }


def _logic(module: Module, circuit: Circuit, bits: list[Value], levels: int, on_edge: str) -> dict[str, Any]:
    outputs = votes_and_winner(module, circuit.netlist, circuit.head, bits)
    lines, (*counts, winner), latency = module.write(outputs, levels, on_edge)
    return {"body": "\n  ".join(lines), "counts": counts, "winner": winner, "latency": latency}


def _module(circuit: Circuit, levels: int, prepared: np.ndarray) -> dict[str, Any]:
    bits = [Value(f"bits[{index}]") for index in range(circuit.encoding.bits)]
    inputs = [_literal(_number(row)) for row in circuit.encoding.expand(prepared)]
    logic = _logic(Module(), circuit, bits, levels, "always @(posedge clk)")
    return {**logic, **_answers(circuit, prepared), "inputs": inputs}


def _core(circuit: Circuit, levels: int, prepared: np.ndarray) -> dict[str, Any]:
    module, read = Module(), circuit.netlist.inputs_read()
    if isinstance(circuit.encoding, SensorEncoding):
        features = FeatureSteps(circuit.encoding, read)
        bits, traffic = features.bits(module, _PORT), sensor_traffic(features, len(prepared))
        ports = {"features": features, "input_bits": 16 * len(circuit.encoding.channels)}
    else:
        bits, traffic, ports = _fields(module, circuit, read, prepared)
    class_bytes = -(-class_bits(circuit.head) // 8)
    return {
        **_logic(module, circuit, bits, levels, "(* keep *) always @(posedge aclk) if (moves)"),
        **_answers(circuit, traffic.prepared),
        **ports,
        "votes_at": 8 * class_bytes,
        "output_bits": 8 * (class_bytes - (-len(circuit.head.target) * vote_bits(circuit.head) // 8)),
        "traffic": traffic,
        "inputs": list(map(_literal, traffic.words)),
    }


def _fields(
    module: Module, circuit: Circuit, read: np.ndarray, prepared: np.ndarray
) -> tuple[list[Value], Traffic, dict[str, Any]]:
    """For a core that takes a whole sample in each transfer."""
    fields = fields_of(circuit.encoding, read)
    *offsets, width = accumulate((field.width for field in fields), initial=0)
    words = (zip(fields, row, strict=True) for row in prepared.tolist())
    digits = ([f"{field.word(byte):0{field.width}b}" for field, byte in word] for word in words)
    return (
        input_bits(module, _PORT, circuit.encoding, fields, read),
        sample_traffic([int("".join(reversed(parts)), 2) for parts in digits], prepared),
        {"features": None, "fields": fields, "offsets": offsets, "input_bits": width + -width % 8},
    )


def _answers(circuit: Circuit, prepared: np.ndarray) -> dict[str, Any]:
    (votes, winners), places = circuit.run(prepared), np.arange(vote_bits(circuit.head))
    return {"votes": [_literal(_number(row[:, None] >> places & 1)) for row in votes], "winners": winners.tolist()}


def _number(bits: np.ndarray) -> int:
    return int.from_bytes(np.packbits(bits.ravel().astype(bool), bitorder="little").tobytes(), "little")


def _literal(number: int) -> str:
    """A concatenation of short literals: simulators limit the length of a token."""
    digits = f"{number:x}"
    parts = (digits[start : start + 64] for start in range(0, len(digits), 64))
    return "{" + ", ".join(f"{4 * len(part)}'h{part}" for part in parts) + "}"
