"""Measures a circuit's exports with the tools that define its costs."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..circuit import Circuit
from .c import c_files
from .c_input import c_input
from .c_plan import CPlan
from .samples import prepared_rows, random_samples
from .verilog import verilog_files

_LINK = ["arm-none-eabi-gcc", "-Os", "-mcpu=cortex-m0plus", "-mthumb", "-ffunction-sections", "-fdata-sections"]
_LINK += ["-nostartfiles", "-Wl,--gc-sections,-Ttext=0x1000,-e,start"]
_CODE, _RAM, _PAGE, _STACK = 0x1000, 0x2000_0000, 0x1000, 0x10_0000
_MOST_WINDOWS = 8  # each takes as long to emulate as a hundred rows of a table
_CALLER = """
#include "model.h"
__attribute__((section(".init"))) uint32_t start(const model_input *input, model_votes *votes, void *workspace) {
  return model_predict(input, votes, workspace);
}
"""


class Call(NamedTuple):
    result: int
    outputs: list[bytes]
    instructions: int
    stack: int


def has_cortex_tools() -> bool:
    return bool(shutil.which(_LINK[0]) and find_spec("unicorn"))


def has_yosys() -> bool:
    return bool(shutil.which("yosys"))


def _run(command: Sequence[str], files: dict[str, str], result: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text, encoding="ascii")
        if (done := subprocess.run(command, cwd=folder, capture_output=True, text=True)).returncode:
            raise OSError(f"{command[0]} failed: {done.stderr.strip()[-500:]}")
        return Path(folder, result).read_bytes()


class CortexM0:
    """C that is linked for a Cortex-M0+, and runs in an emulator. Its function `start` lies in the section .init."""

    def __init__(self, files: dict[str, str]) -> None:
        script = "SECTIONS { .text : { KEEP(*(.init)) *(.text*) *(.rodata*) *(.data*) } /DISCARD/ : { *(.ARM.ex*) } }"
        sources = [name for name in files if name.endswith(".c")]
        command = [*_LINK, "-T", "link.ld", *sources, "-o", "program", "-Wl,--no-warn-rwx-segments"]
        linked = _run(command, {**files, "link.ld": script}, "program")
        # The offset and the size of the first segment of a 32-bit ELF file.
        header = np.frombuffer(linked, "<u4", 8, int.from_bytes(linked[28:32], "little"))
        self.image = linked[header[1] + _CODE - header[2] : header[1] + header[4]]

    def calls(self, argument_lists: Sequence[Sequence[bytes]]) -> list[Call]:
        """Of `start`, with a pointer to each of up to four buffers."""
        import unicorn
        from unicorn import arm_const

        machine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        machine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M0)
        places = np.cumsum([_RAM + _STACK, *(len(one) + -len(one) % 8 for one in argument_lists[0])]).tolist()
        machine.mem_map(0, _CODE + (len(self.image) // _PAGE + 1) * _PAGE)
        machine.mem_map(_RAM, ((places[-1] - _RAM) // _PAGE + 1) * _PAGE)
        machine.mem_write(_CODE, self.image)
        halves, blocks, results = np.frombuffer(self.image + b"\0", "<u2", len(self.image) // 2), [], []
        machine.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, address, size, __: blocks.append((address, size)))
        # Only a call takes two half words, and the first of those starts with 11110.
        calls_before = np.cumsum(np.r_[0, halves >> 11 == 0b11110])
        for arguments in argument_lists:
            blocks.clear()
            machine.mem_write(_RAM, b"\xa5" * _STACK)
            for index, buffer in enumerate(arguments):
                machine.mem_write(places[index], buffer)
                machine.reg_write(arm_const.UC_ARM_REG_R0 + index, places[index])
            machine.reg_write(arm_const.UC_ARM_REG_SP, _RAM + _STACK)
            machine.reg_write(arm_const.UC_ARM_REG_LR, 0x101)
            machine.emu_start(_CODE + 1, 0x100)
            starts, sizes = (np.array(blocks) - [_CODE, 0]).T // 2
            results.append(
                Call(
                    machine.reg_read(arm_const.UC_ARM_REG_R0),
                    [bytes(machine.mem_read(place, len(one))) for place, one in zip(places, arguments, strict=False)],
                    int((sizes - calls_before[starts + sizes] + calls_before[starts]).sum()),
                    len(machine.mem_read(_RAM, _STACK).lstrip(b"\xa5")),
                )
            )
        return results


def measure_on_cortex(circuit: Circuit, samples: int = 64, **options: Any) -> dict[str, int]:
    """Flash, RAM and the most instructions over random samples. It raises unless their votes are Python's."""
    plan = CPlan.of(circuit, **options)
    made_up = random_samples(circuit.encoding, min(samples, _MOST_WINDOWS) if plan.sensor else samples)
    program = CortexM0({**c_files(circuit, **options), "caller.c": _CALLER})
    votes, winners = circuit.run(prepared_rows(circuit.encoding, made_up))
    inputs = c_input(circuit.encoding, made_up, plan.kind)
    calls = program.calls([(row.tobytes(), bytes(votes[0].nbytes), bytes(plan.workspace)) for row in inputs])
    if [(call.result, call.outputs[1]) for call in calls] != [
        *zip(winners, map(np.ndarray.tobytes, votes), strict=True)
    ]:
        raise RuntimeError("the exported C disagrees with the circuit on a Cortex-M0+; please report this")
    return {
        "flash": len(program.image),
        "ram": plan.workspace + max(call.stack for call in calls),
        "instructions": max(call.instructions for call in calls),
    }


def count_luts(files: dict[str, str], top: str) -> int:
    script = f"read_verilog -sv {' '.join(files)}; synth_xilinx -flatten -nowidelut -top {top}; tee -o cells stat -json"
    cells = json.loads(_run(["yosys", "-q", "-p", script], files, "cells"))["design"]["num_cells_by_type"]
    return sum(count for kind, count in cells.items() if kind.startswith(("LUT", "INV", "SRL")))


def measure_luts(circuit: Circuit) -> int:
    top = "model_stream" if circuit.encoding.has_columns else "model"
    return count_luts({"top.v": verilog_files(circuit, test_vectors=1)[f"{top}.v"]}, top)
