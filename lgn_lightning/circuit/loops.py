"""Compiles a circuit's convolutions as loops (`ops/runtime/windows.h`), so that its C does not grow with the image.

Stages that feed each other within a small patch, such as a tree and its pool, become one program for that patch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .geometry import Window
from .head import Head
from .netlist import simplify, simplify_outputs
from .program import Fragment, Op, Program
from .schedule import compile_outputs, compile_votes
from .stage import COPY, Stage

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
    code: Fragment
    cells: np.ndarray
    results: np.ndarray

    @property
    def outputs(self) -> int:
        return self.channels * math.prod(self.grid)

    def placed(self, source: int, target: int, own: int) -> Fragment:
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
        runs = [(Op.WINDOW, len(self.code.runs)), *self.code.runs]
        return Fragment(runs, np.concatenate(operands), own + self.code.slots)


def looped_stages(stages: Sequence[Stage]) -> int:
    """How many stages at the start run as loops: those with a window, if only the next stage reads them."""
    count, width = 0, stages[0].inputs
    for stage in stages:
        # A patch gets a slot for each of its cells, so a window that is nearly all padding is better unrolled.
        window = stage.window
        if not window or stage.inputs != width or max(window.padding) > max(*window.shape[1:], _SMALL_PADDING):
            break
        count, width = count + 1, stage.outputs
    for stage in stages[count:]:
        if stage.inputs > width:
            return 0
        width += stage.outputs
    return count


def compile_loops(stages: Sequence[Stage], head: Head) -> Program:
    """Any windows after the `looped_stages` are unrolled."""
    sliding = stages[: looped_stages(stages)]
    width = sliding[-1].outputs
    rest = simplify(stages[len(sliding) :] or [Stage(width, np.full(width, COPY), np.arange(width)[None])], head)
    loops: list[_Loop] = []
    needed = rest.inputs_read()
    for chain in reversed(_chains(sliding)):
        # Only channels that something reads are computed.
        loops.insert(0, _loop(chain, np.unique(needed // (chain[-1].outputs // len(chain[-1].tables)))))
        window = loops[0].window
        plane, channels = math.prod(window.shape[1:]), np.unique(loops[0].cells // math.prod(window.size))
        needed = (plane * channels[:, None] + np.arange(plane)).ravel()
    parts, start, end = [], 0, stages[0].inputs
    for loop in loops:
        target = 0 if loop.outputs <= start else end
        parts.append(loop.placed(start, target, max(end, target + loop.outputs)))
        start, end = target, target + loop.outputs
    parts.append(compile_votes(rest, first_slot=start))
    runs, operands = [run for part in parts for run in part.runs], np.concatenate([part.operands for part in parts])
    return Fragment(runs, operands, max(part.slots for part in parts)).program(rest.bias)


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
            and window.shape == (len(chain[-1].tables), *_window(chain[-1]).grid)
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
    for stage in reversed([*chain[:-1], replace(last, tables=last.tables[kept], wires=last.wires[:, kept])]):
        window = _window(stage)
        size, stride = (size - 1) * window.stride + window.size, stride * window.stride
        shape = (window.shape[0], int(size[0]), int(size[1]))
        patch.insert(0, replace(stage, inputs=math.prod(shape), window=replace(window, shape=shape, padding=(0, 0))))
    netlist = simplify_outputs(patch)
    code, slots = compile_outputs(netlist)
    literals = netlist.voters
    results = np.column_stack([slots, (literals & 1) + 2 * (literals < 2), kept])
    whole = replace(_window(chain[0]), size=tuple(size.tolist()), stride=tuple(stride.tolist()))
    return _Loop(whole, _window(last).grid, len(last.tables), code, netlist.inputs_read(), results)
