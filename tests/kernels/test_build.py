import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from support import python, shell

USE = """
import torch, warnings
from lgn_lightning import Circuit, GroupSum, LogicLayer
from lgn_lightning.kernels.build import library
torch.manual_seed(0)
net, x = torch.nn.Sequential(LogicLayer(6, 20), LogicLayer(20, 20), GroupSum(2)), torch.rand(9, 6)
net(x).sum().backward()
assert torch.equal(Circuit.from_module(net).votes(x).float(), net.eval()(x))
print(library("cpu") is not None)
"""


def test_without_a_compiler_the_twin_runs_after_one_message(tmp_path):
    result = python(USE, CXX="no-such-compiler", TORCH_EXTENSIONS_DIR=str(tmp_path))
    assert result.stdout.strip() == "False"
    assert result.stderr.count("apt install g++") == 1


def test_builds_survive_a_killed_one_and_each_other(tmp_path):
    environment = {**os.environ, "TORCH_EXTENSIONS_DIR": str(tmp_path), "ATEN_CPU_CAPABILITY": "default"}

    def start():
        return subprocess.Popen(
            [sys.executable, "-c", USE], env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
        )

    victim = start()
    while not any(tmp_path.rglob("build.ninja")):
        assert victim.poll() is None
        time.sleep(0.05)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.communicate()
    assert [process.communicate(timeout=600)[0].strip() for process in [start(), start()]] == ["True", "True"]
    assert len(list(tmp_path.glob("*/lgn_cpu_*.so"))) == len(list(tmp_path.glob("*/lgn_engine_*.so"))) == 1
    without_compiler = shell(sys.executable, "-c", USE, env={**environment, "CXX": "no-such-compiler"})
    assert (without_compiler.stdout.strip(), without_compiler.stderr) == ("True", "")


@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() != "AVX512", reason="the main suite covers this CPU's widest vectors"
)
@pytest.mark.parametrize("capability", ["avx2", "default"])
def test_parity_with_narrower_vectors(capability):
    search = Path(__file__).parents[1] / "refit" / "test_search.py"
    assert " passed" in run_parity_suite(search, ATEN_CPU_CAPABILITY=capability)


@pytest.mark.skipif(sys.platform != "linux", reason="the emulator uses ucontext")
def test_parity_of_the_cuda_sources_under_emulation():
    assert " passed" in run_parity_suite("-p", "emulated_cuda", "-k", "not (cuda or the_caches or any_threads)")


def run_parity_suite(*options, **environment):
    tests = Path(__file__).parents[1]
    files = [tests / "kernels" / "test_parity.py", tests / "circuit" / "test_engine.py"]
    environment = {**os.environ, "PYTHONPATH": str(tests / "kernels"), **environment}
    return shell(sys.executable, "-m", "pytest", "-q", "-k", "not cuda", *options, *files, env=environment).stdout
