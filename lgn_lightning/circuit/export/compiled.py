"""Compiles a circuit's C export and calls it, to check it against the engine or to time it."""

import ctypes
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from ..circuit import Circuit


def c_compiler() -> str | None:
    return shutil.which(os.environ.get("CC", "cc"))


class CompiledC:
    """The C that is generated here and now from `circuit`. No file from elsewhere is ever compiled."""

    def __init__(self, circuit: Circuit, word_bits: int | None = None, flags: Sequence[str] = ("-O2",)) -> None:
        compiler = c_compiler()
        if compiler is None:
            raise FileNotFoundError("no C compiler was found; install one, or name it in CC")
        with tempfile.TemporaryDirectory() as folder:
            source, library = circuit.export_c(folder, word_bits=word_bits), Path(folder, "model.so")
            command = [compiler, "-std=c99", *flags, "-shared", "-fPIC", str(source), "-o", str(library)]
            subprocess.run(command, check=True, capture_output=True)
            self._library = ctypes.CDLL(str(library))
        pointer = ctypes.c_void_p
        self._library.model_predict.argtypes = [pointer, pointer, pointer]
        self._library.model_predict_batch.argtypes = [pointer, ctypes.c_size_t, pointer, pointer, pointer]
        self._circuit = circuit
        self._type = circuit.encoding.c_input(circuit.encoding.random_rows(0)).dtype
        self._workspace = np.empty((circuit.c_program.slots + 1) * 64, np.uint8)

    def run(self, inputs: np.ndarray, one_by_one: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Votes and class indices, through the batch call or the single-sample call."""
        inputs = np.ascontiguousarray(inputs, self._type).reshape(len(inputs), self._circuit.encoding.features)
        votes = np.empty((len(inputs), len(self._circuit.classes)), np.uint32)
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

    def verify(self, prepared: Tensor) -> None:
        """Raises unless the batch call gives the engine's votes on every row, and the single call on the first 64."""
        expected = [part.cpu().numpy() for part in self._circuit.run(prepared)]
        inputs = self._circuit.encoding.c_input(prepared)
        for results in (self.run(inputs), self.run(inputs[:64], one_by_one=True)):
            if not all(np.array_equal(got, want[: len(got)]) for got, want in zip(results, expected, strict=True)):
                raise RuntimeError(
                    "the exported C disagrees with the circuit; please report this, with the compiler used"
                )
