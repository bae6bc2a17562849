"""How a circuit is meant to be exported. None of this changes a vote."""

from dataclasses import dataclass

from ..common.checks import one_of, positive_number

INPUT_TYPES = ("uint8", "int8", "int16", "int32", "float32", "double")
FORMS = ("program", "loop", "straight")


@dataclass(frozen=True)
class Deployment:
    """
    Attributes:
        input_type: What the C of a table's model takes. By default int32 if every column is whole, and else double.
        form: The C is an interpreted "program"; or for one layer of tables, a "loop" over them or "straight" code.
        tau: The one that fits the probabilities to validation data, if there was any.
    """

    input_type: str | None = None
    form: str = "program"
    tau: float | None = None

    def __post_init__(self) -> None:
        one_of("form", self.form, FORMS)
        if self.input_type is not None:
            one_of("input_type", self.input_type, INPUT_TYPES)
        if self.tau is not None:
            object.__setattr__(self, "tau", positive_number("tau", self.tau))
