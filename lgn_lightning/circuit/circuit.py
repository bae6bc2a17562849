"""The discrete network that every back end reads."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from importlib import import_module
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..common.arrays import Array, is_on_accelerator, like, to_numpy, type_name
from ..common.checks import whole_number
from . import confidence, engine
from .deployment import Deployment
from .encodings import BitEncoding, Encoding
from .head import Head, Label
from .loops import compile_loops, looped_stages
from .netlist import Netlist, simplify
from .program import Program
from .schedule import compile_program
from .stage import MOST_GATES, Stage
from .statistics import Statistics, measure

if TYPE_CHECKING:
    from ..explain import Explanation
    from ..export import Costs

Folder = str | PathLike[str]


def _later(part: str) -> Any:
    """For the conveniences that later parts of the package provide."""
    return import_module(f"...{part}", __name__)


class Circuit:
    """A frozen network: an encoding, stages of lookup tables, and a head that sums their votes.

    It is simplified and scheduled on first use. A tie goes to the lowest class. Votes and probabilities come back as
    tensors on the input's device if the input is a tensor, and otherwise as NumPy arrays.

    Args:
        stages: Each reads the outputs of those before it.
        classes: A `Head`. Or the class labels, or their number, for equal groups of voters with one vote each.
        encoding: How raw data becomes the input bits. By default it is bits already.
        tau: Unless a `Head` is given, votes divided by this are the logits behind `probabilities`.
        effects: [sums, features]: what each feature was measured to be worth on held-out rows, for explanations.
        deployment: The defaults of its exports, and the calibration of its probabilities.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        classes: Head | int | Sequence[Label],
        encoding: Encoding | None = None,
        tau: float = 1.0,
        effects: np.ndarray | None = None,
        deployment: Deployment | None = None,
    ) -> None:
        if not stages:
            raise ValueError("a circuit needs at least one layer of gates")
        self.stages = tuple(stages)
        self.head = classes if isinstance(classes, Head) else Head.counting(stages[-1].outputs, classes, tau)
        self.encoding = encoding or BitEncoding(stages[0].inputs)
        self.effects, self.deployment = effects, deployment or Deployment()
        widths = [self.encoding.bits]
        for index, stage in enumerate(stages):
            if stage.inputs not in accumulate(reversed(widths)):
                raise ValueError(f"layer {index} takes {stage.inputs} inputs, but gets {widths[-1]}")
            widths.append(stage.outputs)
        if len(self.head.weights) != widths[-1]:
            raise ValueError(f"the head has {len(self.head.weights)} voters, and the last layer {widths[-1]} outputs")
        whole_number("the number of gates", sum(widths[1:]), most=MOST_GATES)
        shape = (len(self.head.target), self.encoding.features)
        if effects is not None and (effects.shape != shape or not np.isfinite(effects).all()):
            raise ValueError(f"effects must be finite numbers of shape {shape}; got the shape {effects.shape}")

    @property
    def classes(self) -> list[Label]:
        """The name of each sum."""
        return list(self.head.target.names)

    @property
    def tau(self) -> float:
        return float(self.head.tau[0])

    @property
    def probability_tau(self) -> float:
        """Calibrated if the fit had validation rows, and else training's `tau`."""
        return self.deployment.tau or self.tau

    def take_findings_of(self, other: "Circuit") -> None:
        """Takes what a fit has measured and chosen for a circuit with the same votes."""
        self.effects, self.deployment = other.effects, other.deployment

    def describe(self) -> dict[str, Any]:
        """Everything but the `arrays`, as JSON."""
        head = self.head
        return {
            "encoding": self.encoding.to_json(),
            "stages": [{"inputs": one.inputs, "window": one.window and asdict(one.window)} for one in self.stages],
            "head": {**asdict(head.target), "tau": head.tau.tolist(), "offset": head.offset.tolist()},
        }

    def arrays(self) -> dict[str, np.ndarray]:
        """The tables, wires, weights and biases, by name."""
        arrays = {f"head.{name}": getattr(self.head, name) for name in ("groups", "weights", "bias")}
        for index, stage in enumerate(self.stages):
            arrays |= {f"stages.{index}.tables": stage.tables, f"stages.{index}.wires": stage.wires}
        return arrays

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal circuits."""
        description = {**self.describe(), "encoding": self.encoding.to_json(every_field=False)}
        digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
        for array in self.arrays().values():
            digest.update(array.data)
        return digest.hexdigest()[:16]

    @cached_property
    def netlist(self) -> Netlist:
        """The simplified form."""
        return simplify(self.stages, self.head)

    @cached_property
    def program(self) -> Program:
        """The instructions that the CPU's engine runs."""
        return compile_program(self.netlist)

    @cached_property
    def c_bits(self) -> np.ndarray:
        """The input bits of `c_program`. Of a table's, only those that are read."""
        if not self.encoding.has_columns or looped_stages(self.stages):
            return np.arange(self.encoding.bits)
        return read if len(read := self.netlist.inputs_read()) else np.arange(1)

    @cached_property
    def c_program(self) -> Program:
        """The instructions of the exported C. Unlike the engine's, they run convolutions as small, slower loops."""
        if looped_stages(self.stages):
            return compile_loops(self.stages, self.head)
        is_whole = len(self.c_bits) == self.encoding.bits
        return self.program if is_whole else compile_program(self.netlist.on_inputs(self.c_bits))

    def statistics(self) -> Statistics:
        return measure(self.stages, self.netlist, self.c_program)

    def votes(self, bits: Any) -> Array:
        """Int32 [N, sums] for encoded input: bool [N, inputs], or grey values that count as `x > 0.5`."""
        rows = self._bit_input.from_array(bits)
        return like(self._run(self._bit_input, rows)[0], rows)

    def predict(self, raw: Any) -> np.ndarray:
        """For raw input, such as images or a data frame: class labels [N], bools [N, labels], or numbers.

        Numbers are [N] for one target, and else [N, targets].
        """
        return self.answers(*self._run(self.encoding, self.encoding.prepare(raw)))

    def answers(self, votes: Array, winners: Array) -> np.ndarray:
        """What `predict` gives, from the results of `run`."""
        decided, target = self.head.decide(to_numpy(votes), to_numpy(winners)), self.head.target
        return decided[:, 0] if target.kind == "numbers" and len(target) == 1 else decided

    def predict_votes(self, raw: Any) -> Array:
        """Int32 [N, sums] for raw input."""
        return self.run(self.encoding.prepare(raw))[0]

    def predict_proba(self, raw: Any) -> Array:
        """Float64 [N, sums] for raw input."""
        return self.probabilities(self.predict_votes(raw))

    def probabilities(self, votes: Array) -> Array:
        """The softmax of votes / `probability_tau`."""
        return like(self.head.probabilities(to_numpy(votes) * (self.tau / self.probability_tau)), votes)

    def integer_probabilities(self, votes: Array) -> np.ndarray:
        """The same as uint16, out of 32,768, exactly as the exported C computes them."""
        if self.head.target.kind != "classes":
            raise ValueError(f"integer probabilities are for classes, and this model predicts {self.head.target.kind}")
        return confidence.integer_softmax(to_numpy(votes), self.probability_tau)

    def run(self, prepared: Array) -> tuple[Array, Array]:
        """Votes and the index of the largest, for rows from `encoding.prepare`."""
        if type_name(prepared) != "uint8" or prepared.shape[1:] != (self.encoding.features,):
            raise ValueError(
                f"expected uint8 [N, {self.encoding.features}]; got {prepared.dtype} {list(prepared.shape)}"
            )
        votes, winners = self._run(self.encoding, prepared)
        return like(votes, prepared), like(winners, prepared)

    def _run(self, encoding: Encoding, rows: Array) -> tuple[Array, Array]:
        if is_on_accelerator(rows):
            return _later("kernels.engine").run(self, encoding, rows)
        return engine.run(self.program, encoding, to_numpy(rows))

    @cached_property
    def _bit_input(self) -> BitEncoding:
        return BitEncoding(self.encoding.bits)

    @staticmethod
    def from_module(module: Any, classes: Sequence[Label] | None = None, *, example: Any = None) -> "Circuit":
        """Traces a module in eval(), and checks that the circuit computes the same. The module is left as it is.

        Args:
            module: Any that leads through logic layers to a `GroupSum`.
            classes: The class labels. By default 0, 1, 2 and so on.
            example: A batch of its input. A Sequential, or a module with one of our encoders, needs none.
        """
        return _later("nn.lowering").lower(module, classes, example).circuit

    def export_c(
        self,
        folder: Folder,
        prefix: str = "model",
        word_bits: int | None = None,
        test_vectors: int = 0,
        input_type: str | None = None,
        form: str | None = None,
    ) -> Path:
        """Writes `<prefix>.c` and `<prefix>.h`, self-contained C99, and returns the path of the first.

        Args:
            folder: Made if need be. A file in it that is not an unedited export is never replaced.
            prefix: Of the files and of every name in them, so that several models link together.
            word_bits: The samples that a batch call runs at once: 8, 16, 32, 64, or a vector of 128, 256 or 512.
                By default, the widest word of the compiler's target.
            test_vectors: Known answers to include, for `<prefix>_self_test` to check on the device.
            input_type, form: As in `Deployment`. By default, those that the fit chose.
        """
        return _later("export").export_c(self, folder, prefix, word_bits, test_vectors, input_type, form)

    def export_arduino(
        self, folder: Folder, prefix: str = "model", input_type: str | None = None, form: str | None = None
    ) -> Path:
        """Writes an Arduino library with an example sketch, and returns the sketch's path. The rest is as for C."""
        return _later("export").export_arduino(self, folder, prefix, input_type, form)

    def costs(self, input_type: str | None = None, form: str | None = None) -> "Costs":
        """Estimates of flash, RAM, instructions and LUTs. They need no tools, and are upper bounds."""
        return _later("export").estimate_costs(self, input_type, form)

    def export_verilog(self, folder: Folder, prefix: str = "model", pipeline: int = 0, test_vectors: int = 64) -> Path:
        """Writes the module `<prefix>.v`, the core `<prefix>_stream.v` and their test benches. Returns the first.

        Args:
            folder: As for `export_c`.
            prefix: The module's name.
            pipeline: Puts registers after every so many levels of LUTs. 0 gives a combinational module, and a core
                with its default.
            test_vectors: The samples that the test bench checks.
        """
        return _later("export").export_verilog(self, folder, prefix, pipeline, test_vectors)

    def explain(self, raw: Any = None, labels: Any = None) -> "Explanation":
        """Gate distributions, what each class depends on, single decisions, rules and figures.

        Args:
            raw: Samples to measure the features' effects on. By default, those measured at the end of the fit.
            labels: Their true classes. By default, the predicted ones.
        """
        return _later("explain").Explanation(self, raw, labels)

    def __reduce__(self) -> tuple[Any, ...]:
        # Without what is derived from these.
        return type(self), (self.stages, self.head, self.encoding, self.tau, self.effects, self.deployment)

    def __repr__(self) -> str:
        widths = " -> ".join(str(width) for width in (self.encoding.bits, *(stage.outputs for stage in self.stages)))
        return f"Circuit({self.encoding.kind}, {widths}, {len(self.head.target)} {self.head.target.kind})"
