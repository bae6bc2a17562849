"""An upper bound on the LUTs of a circuit's Verilog, from counting its parts.

The rates are those of Yosys 0.23. `python -m benchmarks.costs` fits them again.
"""

import math
from collections import Counter

import numpy as np

from ..circuit import Circuit
from ..circuit.netlist import Netlist
from .rtl import LUT_INPUTS, Module
from .rtl_inputs import fields_of, input_bits
from .rtl_votes import counter_levels, counter_tables, vote_bits

LUTS: dict[str, float] = {}


def rtl_parts(circuit: Circuit) -> Counter[str]:
    """Of the core for a table's model, and of the module on bits for any other."""
    netlist, width = circuit.netlist, vote_bits(circuit.head)
    parts = _node_parts(netlist)
    for index, bias in enumerate(netlist.bias.tolist()):
        heights = [*map(len, netlist.planes(index)), *[0] * width][:width]
        if not any(heights):
            continue
        *levels, (last, _) = counter_levels([height + (bias >> place & 1) for place, height in enumerate(heights)])
        for (place, ones, twos), count in Counter(counter for _, level in levels for counter in level).items():
            parts["counter bit"] += count * min(len(counter_tables(ones, twos)), width - place)
        parts.update({"adder bit": sum(height > 1 for height in last), "sum bit": width})
    parts["compared bit"] = (len(netlist.bias) - 1) * width
    parts["chosen bit"] = max(len(netlist.bias) - 2, 0) * width
    if circuit.encoding.kind == "table":
        # Its registers keep Yosys from rearranging the logic, so the same parts have other rates.
        parts.update({"comparator": _comparator_luts(circuit), "handshake": 1})
        return Counter({f"core {name}": count for name, count in parts.items()})
    return parts


def _node_parts(netlist: Netlist) -> Counter[str]:
    """A gate with one reader shares that reader's LUT while there is room."""
    signals = netlist.operands >> 1
    readers = np.bincount(np.concatenate([signals.ravel(), netlist.voters >> 1]), minlength=netlist.signals)
    leaves, shared = (np.arange(netlist.signals) > 0).astype(np.int8), 0
    for level in netlist.level_slices:
        own = leaves[signals[:, level]]
        inputs = (own > 0).sum(0)
        for operand in own:
            fits = (operand > 1) & (inputs + operand - 1 <= LUT_INPUTS)
            inputs, shared = inputs + fits * (operand - 1), shared + int(fits.sum())
        nodes = slice(netlist.first_node + level.start, netlist.first_node + level.stop)
        leaves[nodes] = np.where(readers[nodes] == 1, inputs, 1)
    tables, is_deep = int((netlist.tables > 0).sum()), len(netlist.level_slices) > 1
    return Counter({"table": tables, "deep gate" if is_deep else "gate": netlist.nodes - tables, "shared": shared})


def _comparator_luts(circuit: Circuit) -> int:
    module, read = Module(), circuit.netlist.inputs_read()
    bits = input_bits(module, "port", circuit.encoding, fields_of(circuit.encoding, read), read)
    return sum(max(math.ceil((inputs - 1) / (LUT_INPUTS - 1)), 1) for inputs in module.keep_only(bits))
