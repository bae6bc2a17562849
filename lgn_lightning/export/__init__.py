"""Circuits as C and Verilog."""

from os import PathLike
from pathlib import Path
from typing import Any

from ..circuit import Circuit
from ..common.ownership import write_own_files
from .arduino import arduino_files
from .c import c_files
from .compiled import CompiledC, CompilerError
from .costs import Costs, estimate_costs, measure_costs
from .verilog import verilog_files

__all__ = [
    "CompiledC",
    "CompilerError",
    "Costs",
    "c_files",
    "estimate_costs",
    "export_arduino",
    "export_c",
    "export_verilog",
    "measure_costs",
    "verilog_files",
]


def export_c(circuit: Circuit, folder: str | PathLike[str], *options: Any) -> Path:
    return _write(folder, c_files(circuit, *options))


def export_arduino(circuit: Circuit, folder: str | PathLike[str], *options: Any) -> Path:
    return _write(folder, arduino_files(circuit, *options))


def export_verilog(circuit: Circuit, folder: str | PathLike[str], *options: Any) -> Path:
    return _write(folder, verilog_files(circuit, *options))


def _write(folder: str | PathLike[str], files: dict[str, str]) -> Path:
    return write_own_files(folder, {name: text.encode() for name, text in files.items()})[0]
