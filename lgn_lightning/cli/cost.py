"""`lgn cost`"""

from ..export import estimate_costs, measure_costs
from ..export.c_plan import CPlan
from ..hub import load_circuit


def run(model: str, measure: bool, input_type: str | None, form: str | None) -> None:
    circuit = load_circuit(model)
    plan, costs = (
        CPlan.of(circuit, input_type, form),
        (measure_costs if measure else estimate_costs)(circuit, input_type, form),
    )
    print(f"With {plan.kind.name} input, and the C in the form {plan.form!r}:\n{costs}")
    if measure and "flash" not in costs.measured:
        print("Measuring the C takes arm-none-eabi-gcc and `pip install unicorn`.")
    if measure and "luts" not in costs.measured:
        print("Measuring LUTs takes Yosys.")
