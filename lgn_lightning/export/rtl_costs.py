"""An upper bound on the LUTs of a circuit's Verilog, from counting its parts.

The rates are those of Yosys 0.23. `python -m benchmarks.costs` fits them again, one `--family` at a time.
"""

import math
from collections import Counter

import numpy as np

from ..circuit import Circuit
from ..circuit.encodings import SensorEncoding
from ..circuit.netlist import Netlist
from .c_costs import priced
from .feature_costs import rtl_feature_parts
from .rtl import LUT_INPUTS, Module
from .rtl_features import FeatureSteps
from .rtl_inputs import fields_of, input_bits
from .rtl_votes import counter_levels, counter_tables, vote_bits

LUTS: dict[str, float] = {
    "adder bit": 0.26,
    "chosen bit": 2.17,
    "core adder bit": 1.69,
    "core chosen bit": 1.8,
    "core class": 1.67,
    "core comparator": 1.05,
    "core compared number bit": 0.25,
    "core counter bit": 1.11,
    "core deep gate": 1.15,
    "core gate": 0.99,
    "core handshake": 13.42,
    "core shared": -1.0,
    "core sum bit": 0.2,
    "core table": 1.02,
    "counter bit": 1.53,
    "deep gate": 0.89,
    "gate": 0.99,
    "sensor channel": 7.2,
    "sensor channel bit": 5.42,
    "sensor core": 68.2,
    "sensor count": 1.0,
    "sensor division bit": 4.14,
    "sensor due bit": 2.33,
    "sensor extreme": 20.82,
    "sensor later": 14.55,
    "sensor mean": 8.55,
    "sensor node": 0.25,
    "sensor partner": 17.21,
    "sensor ram bank": 8.7,
    "sensor range": 1.02,
    "sensor step bit": 4.27,
    "sensor time bit": 4.53,
    "shared": -0.71,
    "table": 1.02,
    "varying class": 1.43,
}


def luts(circuit: Circuit) -> int:
    return priced(rtl_parts(circuit), LUTS)


def rtl_parts(circuit: Circuit) -> Counter[str]:
    """Of the core for a table's or a sensor's model, and of the module on bits for any other."""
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
    # Sums without voters are constants, which cost next to nothing to compare.
    varying = parts["sum bit"] // width
    parts.update({"compared bit": max(varying - 1, 0) * width, "chosen bit": max(varying - 2, 0) * width})
    parts.update({"class": len(netlist.bias), "varying class": varying})
    if not circuit.encoding.has_columns:
        return parts
    # A core's registers keep Yosys from rearranging the logic, so the same parts have other rates.
    parts = Counter({"core handshake": 1, **{f"core {name}": count for name, count in parts.items()}})
    # Sums of numbers and labels are wide beside their voters, so comparing them weighs more.
    parts["core compared number bit"] = parts["core compared bit"] * (circuit.head.target.kind != "classes")
    if isinstance(circuit.encoding, SensorEncoding):
        # The core's rates lean on its comparators, and a sensor's has none before its nodes.
        parts["sensor node"] = netlist.nodes
        return parts + rtl_feature_parts(FeatureSteps(circuit.encoding, netlist.inputs_read()))
    return parts + Counter({"core comparator": _comparator_luts(circuit)})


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
    return sum(max(math.ceil((inputs - 1) / (LUT_INPUTS - 1)), 1) for inputs in module.fan_ins(bits))
