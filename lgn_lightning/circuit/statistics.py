"""The size of a circuit."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..kernels.engine import Program
from .netlist import Netlist
from .stage import Stage


@dataclass(frozen=True)
class Statistics:
    """
    Attributes:
        gates_trained: All gates, a convolution's counted at each position.
        gates_kept: The two-input gates left after simplifying. Inversions are free.
        adder_gates: The gates that count the votes, as full adders of five gates and half adders of two.
        depth: The gates on the longest path to a vote.
        paper_bytes: 4 bits per trained gate, the papers' measure. It leaves out the wiring.
        program_bytes: The tables of the exported C, wiring included.
        workspace_bytes: The RAM that one sample needs.
    """

    gates_trained: int
    gates_kept: int
    adder_gates: int
    depth: int
    paper_bytes: int
    program_bytes: int
    workspace_bytes: int


def measure(stages: Sequence[Stage], netlist: Netlist, program: Program) -> Statistics:
    voters = [len(netlist.live_votes(index)) for index in range(len(netlist.votes))]
    return Statistics(
        gates_trained=sum(stage.outputs for stage in stages),
        gates_kept=len(netlist.is_xor),
        adder_gates=sum(5 * (n - n.bit_length()) + 2 * (n.bit_length() - n.bit_count()) for n in voters),
        depth=len(netlist.level_slices),
        paper_bytes=(sum(len(stage.gates) for stage in stages) + 1) // 2,
        program_bytes=program.runs.nbytes + program.operands.nbytes + program.bias.nbytes,
        workspace_bytes=program.slots,
    )
