"""Compiles a circuit's C export and calls it, to check it against the engine or to time it."""

import ctypes
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..circuit import Circuit
from .c import c_files
from .c_input import c_input
from .c_plan import CPlan
from .samples import prepared_rows


class CompilerError(OSError):
    """There is no C compiler, or it does not work."""


class CompiledC:
    """The C that is generated here and now from `circuit`. No file from elsewhere is ever compiled."""

    def __init__(
        self, circuit: Circuit, word_bits: int | None = None, flags: Sequence[str] = ("-O2",), **options: Any
    ) -> None:
        """`options` are the input type and the form."""
        compiler = os.environ.get("CC") or "cc"
        with tempfile.TemporaryDirectory() as folder:
            for name, text in c_files(circuit, word_bits=word_bits, **options).items():
                Path(folder, name).write_text(text, encoding="ascii")
            command = ["-std=c99", *flags, "-shared", "-fPIC", f"{folder}/model.c", "-o", f"{folder}/model.so"]
            try:
                subprocess.run([*shlex.split(compiler), *command], check=True, capture_output=True)
                self._library = ctypes.CDLL(f"{folder}/model.so")
            except (OSError, ValueError, subprocess.CalledProcessError) as error:
                said = getattr(error, "stderr", b"").decode(errors="replace").strip()[-500:]
                raise CompilerError(f"the C compiler {compiler!r} is missing, or failed. {said}".strip()) from error
        pointer = ctypes.c_void_p
        self._library.model_predict.argtypes = [pointer, pointer, pointer]
        self._library.model_predict_batch.argtypes = [pointer, ctypes.c_size_t, pointer, pointer, pointer]
        plan = CPlan.of(circuit, **options)
        self._circuit, self._kind, self._inputs = circuit, plan.kind, plan.inputs
        self._workspace = np.empty((plan.workspace + 1) * 64, np.uint8)

    def run(self, inputs: np.ndarray, one_by_one: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Votes and class indices, through the batch call or the single-sample call."""
        inputs = np.ascontiguousarray(inputs, self._kind.dtype).reshape(len(inputs), self._inputs)
        votes = np.empty((len(inputs), len(self._circuit.classes)), np.int32)
        winners, workspace = np.empty(len(inputs), np.uint32), self._workspace.ctypes.data
        rows, counts = inputs.ctypes.data, votes.ctypes.data
        if one_by_one:
            predict, row_bytes, count_bytes = self._library.model_predict, inputs.strides[0], votes.strides[0]
            winners[:] = [
                predict(rows + i * row_bytes, counts + i * count_bytes, workspace) for i in range(len(inputs))
            ]
        else:
            self._library.model_predict_batch(rows, len(inputs), winners.ctypes.data, counts, workspace)
        return votes, winners

    def probabilities(self, votes: np.ndarray) -> np.ndarray:
        votes, results = np.ascontiguousarray(votes, np.int32), np.empty(votes.shape, np.uint16)
        for own, result in zip(votes, results, strict=True):
            self._library.model_probabilities(own.ctypes, result.ctypes)
        return results

    def verify(self, samples: np.ndarray) -> None:
        """Raises unless the batch call gives the engine's votes on every sample, and the single call on the first 64.

        The samples are prepared rows, or for a sensor, int16 windows [N, window, channels].
        """
        expected = self._circuit.run(prepared_rows(self._circuit.encoding, samples))
        inputs = c_input(self._circuit.encoding, samples, self._kind)
        for results in (self.run(inputs), self.run(inputs[:64], one_by_one=True)):
            if not all(np.array_equal(got, want[: len(got)]) for got, want in zip(results, expected, strict=True)):
                raise RuntimeError(
                    "the exported C disagrees with the circuit; please report this, with the compiler used"
                )
