"""The exported Verilog, simulated and synthesised."""

import pytest
from support import AWKWARD_NAMES, all_inputs, naive_votes, needs, random_circuit, random_table_circuit, shell

from lgn_lightning.circuit.encodings import BitEncoding

CIRCUITS = {
    "deep": lambda: random_circuit(0, [9, 60, 60, 60, 90], AWKWARD_NAMES, BitEncoding(9, tuple(AWKWARD_NAMES))),
    "wide": lambda: random_circuit(1, [300, 400], 2),
    "tables": lambda: random_table_circuit(0, [9, 30, 30, 60], 4),
    "numbers": lambda: random_table_circuit(5, [9, 20], 1, kind="numbers"),
    "one gate": lambda: random_circuit(0, [2, 1], 1, gates=[6]),
    "constant": lambda: random_circuit(0, [2, 6], 3, gates=[0, 15]),
}


def simulate(folder, *files):
    shell("iverilog", "-g2001", "-o", "simulation", *files, cwd=folder)
    return shell("vvp", "simulation", cwd=folder).stdout


@needs("iverilog")
@pytest.mark.parametrize("name", CIRCUITS)
@pytest.mark.parametrize("pipeline", [0, 1, 3])
def test_the_test_bench_passes(name, pipeline, tmp_path):
    CIRCUITS[name]().export_verilog(tmp_path, pipeline=pipeline)
    assert "PASS: 64 samples" in simulate(tmp_path, "model_tb.v", "model.v")


@needs("iverilog")
def test_the_test_bench_fails_on_a_wrong_module(tmp_path):
    module = CIRCUITS["deep"]().export_verilog(tmp_path)
    module.write_text(module.read_text().replace(" & ", " | "))
    with pytest.raises(AssertionError, match="FAIL"):
        simulate(tmp_path, "model_tb.v", "model.v")


@needs("iverilog")
def test_ports_are_as_documented_on_all_inputs(tmp_path):
    circuit = random_circuit(3, [5, 20, 9], 3)
    circuit.export_verilog(tmp_path)
    (tmp_path / "all.v").write_text(
        "module all; reg [4:0] bits; wire [5:0] v; wire [1:0] c; integer i;"
        "model m(.bits(bits), .votes(v), .class_index(c));"
        "initial for (i = 0; i < 32; i = i + 1) begin bits = i;"
        '#1 $display("%0d %0d %0d %0d", v[1:0], v[3:2], v[5:4], c); end endmodule'
    )
    expected = [" ".join(map(str, [*votes, votes.argmax()])) for votes in naive_votes(circuit, all_inputs(5))]
    assert simulate(tmp_path, "all.v", "model.v").splitlines() == expected


@needs("iverilog", "yosys")
@pytest.mark.parametrize(("name", "pipeline"), [("deep", 0), ("deep", 2), ("tables", 2)])
def test_the_synthesised_netlist_passes_too(name, pipeline, tmp_path):
    CIRCUITS[name]().export_verilog(tmp_path, "table", pipeline)  # a Verilog keyword
    shell(
        "yosys",
        "-q",
        "-e",
        ".*",
        "-p",
        "read_verilog table.v; synth -top table; check -assert; write_verilog -noattr gates.v",
        cwd=tmp_path,
    )
    assert ("posedge" in (tmp_path / "gates.v").read_text()) == bool(pipeline)
    assert "PASS" in simulate(tmp_path, "table_tb.v", "gates.v")
