"""A circuit as an Arduino library with an example sketch."""

import math
from typing import Any

from ..circuit import Circuit
from ..circuit.encodings import SensorEncoding
from .c import c_files, literals
from .c_input import InputType, c_input, input_type_for
from .text import render


def arduino_input_type(circuit: Circuit, given: str | None) -> InputType:
    # An AVR's double has 32 bits.
    return input_type_for(circuit.encoding, given or circuit.deployment.input_type, for_chip=True)


def arduino_files(
    circuit: Circuit, prefix: str = "model", input_type: str | None = None, form: str | None = None
) -> dict[str, str]:
    """The text of each file, by its path in the library. The sketch comes first."""
    kind = arduino_input_type(circuit, input_type)
    sources = c_files(circuit, prefix, input_type=kind.name, form=form)
    values: dict[str, Any] = {
        "name": prefix,
        "NAME": prefix.upper(),
        "circuit": circuit,
        "is_sensor": isinstance(circuit.encoding, SensorEncoding),
        # Enough to show one vote of any number.
        "decimals": max(math.ceil(math.log10(circuit.head.tau.max())), 0),
    }
    if not values["is_sensor"]:
        prepared = circuit.encoding.random_rows(1)
        values |= {"sample": literals(c_input(circuit.encoding, prepared, kind)), "winner": circuit.run(prepared)[1][0]}
    return {
        "examples/classify/classify.ino": render("classify.ino", **values),
        "library.properties": render("library.properties", "# {}", **values),
        **{f"src/{name}": text for name, text in sources.items()},
    }
