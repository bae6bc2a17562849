"""torchlogix's compiled circuit, for the same gates and wires as ours."""

import ctypes
import resource
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from lgn_lightning import Circuit

COMPILE_SECONDS = 300


def _simplified(circuit: Circuit) -> object:
    import torchlogix

    # Its own tracing unrolls a convolution too. Padding reads a FALSE gate that ends the stage before.
    layers, inputs = [], circuit.encoding.bits
    for stage, following in zip(circuit.stages, [*circuit.stages[1:], None], strict=True):
        gates, wires = stage.unrolled()
        if following and following.window and any(following.window.padding):
            gates, wires = np.append(gates, 0), np.pad(wires, [(0, 0), (0, 1)])
        layers.append(torchlogix.layers.LogicDense(inputs, len(gates)))
        layers[-1].weight.data = torch.eye(16)[torch.tensor(gates).long()]
        layers[-1].connections.indices = torch.tensor(wires % inputs).long()
        inputs = len(gates)
    network = torch.nn.Sequential(*layers, torchlogix.layers.GroupSum(len(circuit.classes)))
    theirs = torchlogix.Circuit.from_model(network, [circuit.encoding.bits])
    theirs.simplify()
    return theirs


def compiled_libraries(circuit: Circuit, word_bits: int | None, cache: Path) -> dict[str, Path]:
    """By option: its C under the command that it uses itself, at rising levels until one takes over five minutes.

    That is slow, so the results, a time-out included, are kept in `cache`.
    """
    stem = cache / f"{circuit.fingerprint}-{word_bits or 'single'}"
    source, libraries = stem.with_suffix(".c"), {}
    if not source.exists():
        source.write_text(_simplified(circuit).get_c_code(pack_bits=word_bits))  # type: ignore[attr-defined]
    for option in ("-O0", "-O1", "-O2"):
        library, too_slow = Path(f"{stem}{option}.so"), Path(f"{stem}{option}.too-slow")
        if not library.exists() and not too_slow.exists():
            result = subprocess.run(
                ["gcc", option, "-shared", "-fPIC", "-o", library, source],
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (COMPILE_SECONDS, COMPILE_SECONDS)),
                capture_output=True,
            )
            if result.returncode:
                too_slow.write_bytes(result.stderr)
        if too_slow.exists():
            break
        libraries[option] = library
    return libraries


def caller(library: Path, circuit: Circuit, bits: np.ndarray, packed: bool) -> Callable[[], np.ndarray]:
    """Bool rows in, votes out, with the loop over samples in C. It is checked against our votes."""
    loaded = ctypes.CDLL(str(library.resolve()))
    function = loaded.circuit_bench_bool if packed else loaded.circuit_bench
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int]
    votes = np.empty((len(bits), len(circuit.classes)), np.uint16)

    def call() -> np.ndarray:
        function(bits.ctypes.data, votes.ctypes.data, len(bits))
        return votes

    if not np.array_equal(call(), circuit.votes(bits)):
        raise AssertionError("torchlogix's circuit gives other votes than ours")
    return call
