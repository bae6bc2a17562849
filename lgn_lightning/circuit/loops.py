"""Compiles a circuit's convolutions as loops (`ops/runtime/windows.h`), so that its C does not grow with the image.

Stages that feed each other within a small patch, such as a tree and its pool, become one program for that patch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from ..gates import A
from ..kernels.engine import CLOSE, Program
from .netlist import simplify
from .schedule import Code, compile_outputs, compile_votes
from .stage import Stage, Window

WINDOW = CLOSE + 1
_SMALL_PADDING = 16
_MOST_REPEATS = 4  # of a table within one patch: a 2 × 2 pool joins its convolution


@dataclass(frozen=True)
class _Loop:
    """
    Attributes:
        window: Over the loop's input. Its size is the patch's.
        grid: The rows and columns of positions.
        channels: Those of its output.
        code: Of one patch, whose cells are its first slots.
        cells: Those that the code reads.
        results: [results, 3]: a slot, its kind, and the channel that it fills.
    """

    window: Window
    grid: tuple[int, int]
    channels: int
    code: Code
    cells: np.ndarray
    results: np.ndarray

    @property
    def outputs(self) -> int:
        return self.channels * math.prod(self.grid)

    def placed(self, source: int, target: int, own: int) -> Code:
        """With its input, its output and its own slots starting at these."""
        window, (_, height, width) = self.window, self.window.shape
        channel, tap = np.divmod(self.cells, math.prod(window.size))
        taps = np.unique(tap)
        operands: list[Any] = [[height, width, *self.grid, *window.stride, *window.padding, own, len(taps)]]
        for one in taps:
            copies = np.column_stack([source + channel * height * width, self.cells])[tap == one]
            operands += [[*divmod(one, window.size[1]), len(copies)], copies.ravel()]
        results = self.results * [1, 1, math.prod(self.grid)] + [0, 0, target]
        operands += [[len(results)], results.ravel(), self.code.operands]
        runs = [(WINDOW, len(self.code.runs)), *self.code.runs]
        return Code(runs, np.concatenate(operands), own + self.code.slots)


def runs_as_loop(stage: Stage) -> bool:
    """A patch gets a slot for each of its cells, so a window that is nearly all padding is better unrolled."""
    return stage.window is not None and max(stage.window.padding) <= max(*stage.window.shape[1:], _SMALL_PADDING)


def compile_loops(stages: Sequence[Stage], classes: int) -> Program:
    """The stages with a window at the start of a circuit run as loops. Any later ones are unrolled."""
    sliding = list(takewhile(runs_as_loop, stages))
    width = sliding[-1].outputs
    wires_only = Stage(width, np.full(width, A), np.tile(np.arange(width), (2, 1)))
    head = simplify(stages[len(sliding) :] or [wires_only], classes)
    loops: list[_Loop] = []
    needed = head.inputs_read()
    for chain in reversed(_chains(sliding)):
        # Only channels that something reads are computed.
        loops.insert(0, _loop(chain, np.unique(needed // (chain[-1].outputs // len(chain[-1].gates)))))
        window = loops[0].window
        plane, channels = math.prod(window.shape[1:]), np.unique(loops[0].cells // math.prod(window.size))
        needed = (plane * channels[:, None] + np.arange(plane)).ravel()
    parts, start, end = [], 0, stages[0].inputs
    for loop in loops:
        target = 0 if loop.outputs <= start else end
        parts.append(loop.placed(start, target, max(end, target + loop.outputs)))
        start, end = target, target + loop.outputs
    votes = compile_votes(head)
    parts.append(Code(votes.runs, votes.operands + start, votes.slots + start))
    runs, operands = [run for part in parts for run in part.runs], np.concatenate([part.operands for part in parts])
    return Code(runs, operands, max(part.slots for part in parts)).program(head.bias)


def _window(stage: Stage) -> Window:
    assert stage.window
    return stage.window


def _chains(stages: Sequence[Stage]) -> list[list[Stage]]:
    """A stage joins the one before where its windows neither overlap nor pad."""
    chains: list[list[Stage]] = []
    for stage in stages:
        window, chain = _window(stage), chains[-1] if chains else []
        joins = (
            len(chain) > 0
            and window.shape == (len(chain[-1].gates), *_window(chain[-1]).grid)
            and window.padding == (0, 0)
            and window.stride == window.size
            and math.prod(math.prod(_window(one).size) for one in [*chain[1:], stage]) <= _MOST_REPEATS
        )
        chain.append(stage) if joins else chains.append([stage])
    return chains


def _loop(chain: list[Stage], channels: np.ndarray) -> _Loop:
    """The loop that computes these channels of a chain."""
    last, kept = chain[-1], channels if len(channels) else np.zeros(1, int)
    patch: list[Stage] = []
    size, stride = np.ones(2, int), np.ones(2, int)
    for stage in reversed([*chain[:-1], replace(last, gates=last.gates[kept], wires=last.wires[:, kept])]):
        window = _window(stage)
        size, stride = (size - 1) * window.stride + window.size, stride * window.stride
        shape = (window.shape[0], int(size[0]), int(size[1]))
        patch.insert(0, replace(stage, inputs=math.prod(shape), window=replace(window, shape=shape, padding=(0, 0))))
    netlist = simplify(patch, len(kept))
    code, slots = compile_outputs(netlist)
    literals = netlist.votes[:, 0]
    results = np.column_stack([slots, (literals & 1) + 2 * (literals < 2), kept])
    whole = replace(_window(chain[0]), size=tuple(size.tolist()), stride=tuple(stride.tolist()))
    return _Loop(whole, _window(last).grid, len(last.gates), code, netlist.inputs_read(), results)
