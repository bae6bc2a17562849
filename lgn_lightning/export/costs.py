"""What a circuit takes on a chip, with its encoder and all its code."""

from dataclasses import dataclass, replace

from ..circuit import Circuit
from ..circuit.deployment import FORMS
from . import c_costs, cross_tools, rtl_costs
from .c_plan import CPlan

MEANINGS = {
    "flash": "bytes of flash on a Cortex-M0+",
    "ram": "bytes of RAM, stack included",
    "instructions": "instructions for one sample, at worst",
    "luts": "six-input LUTs on an FPGA",
}


@dataclass(frozen=True)
class Costs:
    """
    Attributes:
        flash, ram, instructions: Of one call of `model_predict`.
        luts: Of `model_stream` for a table's or a sensor's model, and of `model` for any other.
        measured: Those that the real tools gave. The others are estimates.
    """

    flash: int
    ram: int
    instructions: int
    luts: int
    measured: tuple[str, ...] = ()

    def figures(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in MEANINGS}

    def rows(self) -> list[tuple[str, str, str]]:
        """Each figure, its meaning and its origin, in words."""
        return [
            (f"{getattr(self, name):,}", meaning, "measured" if name in self.measured else "estimated")
            for name, meaning in MEANINGS.items()
        ]

    def __str__(self) -> str:
        return "\n".join(f"{figure:>11} {meaning} ({origin})" for figure, meaning, origin in self.rows())


def estimate_costs(circuit: Circuit, input_type: str | None = None, form: str | None = None) -> Costs:
    return _of_plan(CPlan.of(circuit, input_type, form), rtl_costs.luts(circuit))


def costs_by_form(circuit: Circuit, input_type: str | None) -> dict[str, Costs]:
    """Of those forms that can hold it."""
    luts, kind = rtl_costs.luts(circuit), CPlan.of(circuit, input_type).kind
    plans = (CPlan(circuit, kind, form) for form in FORMS)
    return {plan.form: _of_plan(plan, luts) for plan in plans if not plan.objection()}


def _of_plan(plan: CPlan, luts: int) -> Costs:
    parts = c_costs.c_parts(plan)
    return Costs(
        c_costs.priced(parts, c_costs.BYTES), c_costs.ram(plan), c_costs.priced(parts, c_costs.INSTRUCTIONS), luts
    )


def measure_costs(circuit: Circuit, input_type: str | None = None, form: str | None = None) -> Costs:
    """By those tools that are installed. The rest stay estimates."""
    costs = estimate_costs(circuit, input_type, form)
    found = (
        cross_tools.measure_on_cortex(circuit, input_type=input_type, form=form)
        if cross_tools.has_cortex_tools()
        else {}
    )
    found |= {"luts": cross_tools.measure_luts(circuit)} if cross_tools.has_yosys() else {}
    return replace(costs, measured=tuple(found), **found)
