"""The size of a circuit."""

from collections.abc import Sequence
from dataclasses import dataclass

from .netlist import Netlist
from .program import Program
from .stage import Stage


@dataclass(frozen=True)
class Statistics:
    """
    Attributes:
        gates_trained: All gates and tables of two or more inputs, a convolution's counted at each position.
        gates_kept: Those left after simplifying. Inversions are free.
        adder_gates: The gates that count the votes, as full adders of five gates and half adders of two.
        depth: The gates on the longest path to a vote.
        paper_bytes: The trained truth tables, at 4 bits a gate: the papers' measure. It leaves out the wiring.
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
    voters = [sum(map(len, netlist.planes(index))) for index in range(len(netlist.bias))]
    trained = [stage for stage in stages if stage.fan_in > 1]
    return Statistics(
        gates_trained=sum(stage.outputs for stage in trained),
        gates_kept=netlist.nodes,
        adder_gates=sum(5 * (n - n.bit_length()) + 2 * (n.bit_length() - n.bit_count()) for n in voters),
        depth=len(netlist.level_slices),
        paper_bytes=(sum(len(stage.tables) << stage.fan_in for stage in trained) + 7) // 8,
        program_bytes=program.runs.nbytes + program.operands.nbytes + program.bias.nbytes,
        workspace_bytes=program.slots,
    )
