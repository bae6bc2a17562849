"""Circuits as C and Verilog."""

from .c import c_files
from .compiled import CompiledC
from .text import write_files
from .verilog import verilog_files

__all__ = ["CompiledC", "c_files", "verilog_files", "write_files"]
