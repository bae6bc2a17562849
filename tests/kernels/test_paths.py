"""A device whose kernels cannot be built, or give wrong results, still trains rightly."""

from pathlib import Path

import pytest
import torch

from lgn_lightning import LogicLayer
from lgn_lightning.common import native
from lgn_lightning.kernels import build, functional, ops, paths, routes, toolkit, twin


@pytest.fixture
def unchecked(device, monkeypatch):
    """The device as at its first use. The CPU is then checked like a GPU."""
    monkeypatch.setattr(paths, "_chosen", {})
    monkeypatch.setattr(paths, "_UNCHECKED", ())
    monkeypatch.setattr(native, "_warned", set())
    return device


def test_right_kernels_pass_in_silence_and_draw_no_random_numbers(unchecked, recwarn):
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast(unchecked.type):
        assert paths.path_on(unchecked) == "kernels"
    assert torch.equal(state, torch.get_rng_state())
    assert not recwarn


def crash(*_):
    raise RuntimeError("no kernel image is available")


@pytest.mark.parametrize("name", ["choose", "choose_backward", "stack_backward", "blend", "conv", "group_sum"])
@pytest.mark.parametrize("crashes", [False, True])
def test_a_faulty_kernel_leaves_the_work_to_the_twins(name, crashes, unchecked, monkeypatch):
    right = getattr(ops, name)

    def wrong(*arguments):
        result = right(*arguments)
        return result / 2 if torch.is_tensor(result) else (result[0] / 2, *result[1:])

    monkeypatch.setattr(ops, name, crash if crashes else wrong)
    layer, x = LogicLayer(5, 9).to(unchecked), torch.rand(4, 5).to(unchecked)
    with pytest.warns(native.KernelsUnavailableWarning, match="no kernel image" if crashes else "differ") as caught:
        outputs = [layer(x) for _ in range(2)]
    assert len(caught) == 1
    torch.testing.assert_close(outputs[1], layer.double()(x.double()).float())


def test_a_device_whose_twins_are_wrong_too_computes_on_the_cpu(monkeypatch):
    monkeypatch.setattr(paths, "_chosen", {})
    monkeypatch.setattr(paths, "_UNCHECKED", ("cpu",))
    monkeypatch.setattr(native, "_warned", set())
    # The meta device holds no values at all.
    with pytest.warns(native.KernelsUnavailableWarning, match="META failed its check"):
        assert paths.path_on(torch.device("meta")) == "cpu"


def test_the_detour_through_the_cpu_keeps_the_device_and_the_gradient(device, monkeypatch):
    layer, x = LogicLayer(5, 9).to(device), torch.rand(5, 4).to(device)
    expected = twin.dense(x, twin.choose(layer.weight, layer.table), layer.wires, 1.0, False)
    monkeypatch.setitem(paths._chosen, x.device, "cpu")
    got = functional.layer(x, layer.choice(), layer.wires)
    torch.testing.assert_close(*([y, *torch.autograd.grad(y.sum(), layer.weight)] for y in (got, expected)))


def fake_nvcc(folder, release):
    path = Path(folder, release, "bin", "nvcc")
    path.parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V{release}.88'\n")
    path.chmod(0o755)
    return path


def test_the_compiler_is_of_torchs_major_version(tmp_path, monkeypatch):
    found = [fake_nvcc(tmp_path, "12.4"), fake_nvcc(tmp_path, "13.1")]
    monkeypatch.setattr(toolkit, "compilers", lambda: found)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert toolkit.matching_compiler() == found[1]


def test_a_mismatched_compiler_is_one_message_and_is_not_cached(tmp_path, monkeypatch):
    build.library("cpu")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(native, "_warned", set())
    monkeypatch.setattr(toolkit, "compilers", lambda: [fake_nvcc(tmp_path, "12.4")])
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.warns(native.KernelsUnavailableWarning, match="built for CUDA 13.0, but .* is 12.4"):
        assert build._load("cuda") is None
    assert not list(tmp_path.glob("cache/*/*"))


def test_wires_that_are_overwritten_with_themselves_are_not_planned_again(device, monkeypatch):
    wires = LogicLayer(5, 9).wires.to(device)
    planned = routes.route([wires], 5)
    monkeypatch.setattr(routes, "library", crash)
    # As DDP does when it broadcasts the buffers.
    wires.copy_(wires.clone())
    assert routes.route([wires], 5) is planned
