"""The discrete network that every back end reads."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..checks import positive_number, whole_number
from ..kernels import engine
from .encodings import BitEncoding, Encoding
from .encodings.base import cuts_tensor
from .loops import compile_loops, runs_as_loop
from .lowering import lower
from .netlist import Netlist, simplify
from .schedule import compile_program
from .stage import MOST_GATES, Stage, check_groups
from .statistics import Statistics, measure

if TYPE_CHECKING:
    from .explain import Explanation

Label = str | int | float | bool
Folder = str | PathLike[str]

_BITS_PER_CHUNK = 2**26


def checked_classes(classes: int | Sequence[Label]) -> list[Label]:
    """Class labels as plain Python values. A number stands for 0, 1, 2 and so on."""
    if not hasattr(classes, "__len__") or isinstance(classes, str):
        return list(range(whole_number("classes", classes, most=2**20)))
    labels = [label.item() if isinstance(label, np.generic | Tensor) else label for label in classes]  # type: ignore[union-attr]
    if not labels or not all(isinstance(label, Label) for label in labels) or len(set(labels)) < len(labels):
        raise ValueError(f"classes must be distinct texts or numbers; got {labels!r:.200}")
    return labels


class Circuit:
    """A frozen logic gate network: an encoding, stages of gates, and one group of votes per class.

    It is simplified and compiled on first use, with no C compiler involved. A tie goes to the lowest class.

    Args:
        stages: Each reads the outputs of the one before.
        classes: The class labels, or their number.
        encoding: How raw data becomes the input bits. By default it is bits already.
        tau: Votes divided by this are the logits behind `probabilities`.
    """

    def __init__(
        self,
        stages: Sequence[Stage],
        classes: int | Sequence[Label],
        encoding: Encoding | None = None,
        tau: float = 1.0,
    ) -> None:
        if not stages:
            raise ValueError("a circuit needs at least one layer of gates")
        self.stages = tuple(stages)
        self.classes = checked_classes(classes)
        self.encoding = encoding or BitEncoding(stages[0].inputs)
        self.tau = positive_number("tau", tau)
        width = self.encoding.bits
        for index, stage in enumerate(stages):
            if stage.inputs != width:
                raise ValueError(f"layer {index} takes {stage.inputs} inputs, but gets {width}")
            width = stage.outputs
        check_groups(width, len(self.classes))
        whole_number("the number of gates", sum(stage.outputs for stage in stages), most=MOST_GATES)
        self._programs: dict[torch.device, engine.Program] = {}

    @classmethod
    def from_module(cls, module: nn.Module, classes: Sequence[Label] | None = None) -> Self:
        """Discretises a Sequential of an optional encoder, logic layers and a GroupSum. The module is left as it is."""
        encoding, stages, groups, tau = lower(module)
        if classes is not None and len(classes) != groups:
            raise ValueError(f"{len(classes)} class labels were given for a GroupSum of {groups}")
        return cls(stages, groups if classes is None else classes, encoding, tau)

    def describe(self) -> dict[str, Any]:
        """Everything but the gate tables, as JSON."""
        stages = [{"inputs": stage.inputs, "window": stage.window and asdict(stage.window)} for stage in self.stages]
        return {"encoding": self.encoding.to_json(), "classes": self.classes, "tau": self.tau, "stages": stages}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal circuits."""
        digest = hashlib.sha256(json.dumps(self.describe(), sort_keys=True).encode())
        for stage in self.stages:
            digest.update(stage.gates.tobytes() + stage.wires.tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def netlist(self) -> Netlist:
        """The simplified form."""
        return simplify(self.stages, len(self.classes))

    def program(self, device: torch.device | None = None) -> engine.Program:
        """The instructions that the engine runs on a device."""
        device = device or torch.device("cpu")
        if device not in self._programs:
            self._programs[device] = compile_program(self.netlist, in_order=device.type == "cpu").to(device)
        return self._programs[device]

    @cached_property
    def c_program(self) -> engine.Program:
        """Those of the exported C. They are the CPU's, but for convolutions: loops are smaller, and a little slower."""
        return compile_loops(self.stages, len(self.classes)) if runs_as_loop(self.stages[0]) else self.program()

    def statistics(self) -> Statistics:
        return measure(self.stages, self.netlist, self.c_program)

    def votes(self, bits: Any) -> Tensor:
        """Int32 [N, classes] for encoded input: bool [N, inputs], or grey values that count as `x > 0.5`."""
        return self._infer(self._bit_input.prepare(bits), (0,))[0]

    def predict(self, raw: Any) -> np.ndarray:
        """The class labels of raw input: images, a data frame or bits, as the encoding has it."""
        return self.labels(self.run(self.encoding.prepare(raw))[1])

    def predict_votes(self, raw: Any) -> Tensor:
        """Int32 [N, classes] for raw input."""
        return self.run(self.encoding.prepare(raw))[0]

    def predict_proba(self, raw: Any) -> Tensor:
        """Float64 [N, classes] for raw input."""
        return self.probabilities(self.predict_votes(raw))

    def probabilities(self, votes: Tensor) -> Tensor:
        """The softmax of votes / tau, as in training. It is not calibrated."""
        return (votes.double() / self.tau).softmax(1)

    def labels(self, winners: Tensor) -> np.ndarray:
        return self._labels.take(winners.cpu().numpy())

    def run(self, prepared: Tensor) -> tuple[Tensor, Tensor]:
        """Votes and winning class indices for rows from `encoding.prepare`."""
        if prepared.dtype != torch.uint8 or prepared.shape[1:] != (self.encoding.features,):
            raise ValueError(
                f"expected uint8 [N, {self.encoding.features}]; got {prepared.dtype} {list(prepared.shape)}"
            )
        # A table's bits are spelled out before they enter the engine, so it goes a part at a time.
        step = max(512, _BITS_PER_CHUNK // self.encoding.bits) if self.encoding.kind == "table" else len(prepared)
        if len(prepared) <= step:
            return self._infer(*self.encoding.engine_input(prepared))
        votes, winners = zip(*map(self.run, prepared.split(step)), strict=True)
        return torch.cat(votes), torch.cat(winners)

    def _infer(self, rows: Tensor, cuts: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        return engine.infer(self.program(rows.device), rows, cuts_tensor(cuts, rows.device))

    @cached_property
    def _bit_input(self) -> BitEncoding:
        return BitEncoding(self.encoding.bits)

    @cached_property
    def _labels(self) -> np.ndarray:
        kinds = set(map(type, self.classes))
        return np.array(self.classes, None if kinds in ({int}, {float}, {bool}) else object)

    def export_c(
        self, folder: Folder, prefix: str = "model", word_bits: int | None = None, test_vectors: int = 0
    ) -> Path:
        """Writes `<prefix>.c` and `<prefix>.h`, self-contained C99, and returns the path of the first.

        Args:
            folder: Made if need be.
            prefix: Of the files and of every name in them, so that several models link together.
            word_bits: The samples that a batch call runs at once: 8, 16, 32, 64, or a vector of 128, 256 or 512.
                By default, the widest word of the compiler's target.
            test_vectors: Known answers to include, for `<prefix>_self_test` to check on the device.
        """
        from .export import c_files, write_files

        return write_files(Path(folder), c_files(self, prefix, word_bits, test_vectors))

    def export_verilog(self, folder: Folder, prefix: str = "model", pipeline: int = 0, test_vectors: int = 64) -> Path:
        """Writes the module `<prefix>.v` and its test bench `<prefix>_tb.v`, and returns the path of the first.

        Args:
            folder: Made if need be.
            prefix: The module's name.
            pipeline: Puts registers after every so many levels of logic. 0 gives a combinational module.
            test_vectors: The samples that the test bench checks.
        """
        from .export import verilog_files, write_files

        return write_files(Path(folder), verilog_files(self, prefix, pipeline, test_vectors))

    def explain(self) -> "Explanation":
        """Gate distributions, what each class depends on, single decisions, rules and figures."""
        from .explain import Explanation

        return Explanation(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the compiled programs: they may live on a GPU, and torch cannot unpickle uint16.
        return type(self), (self.stages, self.classes, self.encoding, self.tau)

    def __repr__(self) -> str:
        widths = " -> ".join(str(width) for width in (self.encoding.bits, *(stage.outputs for stage in self.stages)))
        return f"Circuit({self.encoding.kind}, {widths}, {len(self.classes)} classes)"
