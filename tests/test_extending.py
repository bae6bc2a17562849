"""Layers and subclasses from outside the package."""

import threading

import numpy as np
import pytest
import torch
from support import all_inputs, python, quiet_trainer
from torch import nn

from lgn_lightning import GroupSum, LogicClassifier, LogicLayer, load_circuit, register_layer
from lgn_lightning.callbacks import Discretise
from lgn_lightning.circuit import Stage
from lgn_lightning.data import ArrayDataModule
from lgn_lightning.export import CompiledC

BITS = all_inputs(8)


@register_layer
class TwoOfThree(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.register_buffer("wires", torch.randint(in_features, (3, out_features)))

    def forward(self, x):
        a, b, c = x.float()[:, self.wires].unbind(1)
        return a * b + a * c + b * c - 2 * a * b * c

    def settings(self):
        return {"in_features": self.in_features, "out_features": self.out_features}

    def to_stages(self):
        return [Stage(self.in_features, np.full(self.out_features, 0b00010111), self.wires.numpy())]


@register_layer
class Negated(LogicLayer):
    def forward(self, x):
        return 1 - super().forward(x)


def fitted(model, folder):
    exporter = Discretise(folder)
    trainer = quiet_trainer(max_steps=150, callbacks=[exporter], check_val_every_n_epoch=10)
    trainer.fit(model, ArrayDataModule(BITS, BITS[:, 0], batch_size=32))
    trainer.save_checkpoint(folder / "last.ckpt")
    return exporter.model


def test_a_registered_layer_trains_saves_loads_and_exports(tmp_path):
    layers = [{"type": kind, "out_features": 60} for kind in ("LogicLayer", "TwoOfThree", "Negated")]
    model = fitted(LogicClassifier(layers=layers), tmp_path)
    assert model.report["test"]["accuracy"] > 0.9
    loaded = LogicClassifier.from_pretrained(tmp_path)
    assert [type(layer) for layer in loaded.network[1:]] == [LogicLayer, TwoOfThree, Negated, GroupSum]
    votes = (model(torch.tensor(BITS)) * model.network[-1].tau).round().int().tolist()
    assert loaded.predict_votes(BITS).tolist() == CompiledC(load_circuit(tmp_path)).run(BITS)[0].tolist() == votes
    code = f"""
from lgn_lightning import LogicClassifier, load_circuit
print(load_circuit({str(tmp_path)!r}).votes([[0] * 8]).tolist())
try: LogicClassifier.from_pretrained({str(tmp_path)!r})
except ValueError as error: print(error)
"""
    first, second = python(code).stdout.splitlines()
    assert first == str(votes[:1]) and "register_layer" in second


def test_what_cannot_be_registered():
    with pytest.raises(TypeError, match="settings and to_stages"):
        register_layer(nn.ReLU)
    with pytest.raises(ValueError, match="registered already"):
        register_layer(type("LogicLayer", (LogicLayer,), {}))


class Student(LogicClassifier):
    def __init__(self, teacher, share=0.5, width=30, **options):
        super().__init__(depth=2, width=2 * width, **options)
        self.teacher, self.share, self.lock = teacher, share, threading.Lock()

    def training_loss(self, x, labels):
        self.soft = self(x) - self.teacher(x.float())
        return super().training_loss(x, labels) + self.share * self.soft.square().mean()


@pytest.mark.parametrize("teacher", [nn.Linear(8, 2), nn.Sequential(LogicLayer(8, 10), GroupSum(2))])
def test_a_subclass_with_its_own_arguments_and_a_teacher(teacher, tmp_path):
    before = teacher.requires_grad_(False).state_dict()
    model = fitted(Student(teacher, share=0.01, width=40, lr=0.1), tmp_path)
    torch.testing.assert_close(teacher.state_dict(), before, rtol=0, atol=0)
    assert b"teacher" not in (tmp_path / "model.safetensors").read_bytes()
    again = Student.from_pretrained(tmp_path, teacher=teacher)
    assert (again.share, again.teacher, again.hparams.width, again.hparams.lr) == (0.01, teacher, 80, 0.1)
    for loaded in (again, Student.from_pretrained(tmp_path), LogicClassifier.from_pretrained(tmp_path)):
        assert torch.equal(loaded.predict_votes(BITS), model.predict_votes(BITS))
    resumed = Student.load_from_checkpoint(tmp_path / "last.ckpt", teacher=teacher, weights_only=True)
    assert resumed.describe()["layers"] == model.describe()["layers"]


def test_a_subclasss_forward_is_part_of_its_circuit(tmp_path):
    class Mirrored(LogicClassifier):
        def forward(self, x):
            return self.network[1:](self.encoder(x).flip(1))

    model = Mirrored(1, 40, tau=1, init="gaussian", encoder=8, classes=2).eval()
    model.save_pretrained(tmp_path)
    for loaded in (load_circuit(tmp_path), Mirrored.from_pretrained(tmp_path)):
        assert loaded.predict_votes(BITS).tolist() == model(torch.tensor(BITS)).tolist()
    with pytest.raises(ValueError, match="its own class, Mirrored"):
        LogicClassifier.from_pretrained(tmp_path)


def test_no_circuit_outlives_an_edit():
    model, bits = (
        LogicClassifier(2, 60, tau=1, init="gaussian", wiring="learned", encoder=8, classes=3).eval(),
        torch.tensor(BITS),
    )
    first, second = model.network[1:3]
    for edit in (
        lambda: first.weight.data.copy_(first.weight.data.flip(0)),
        lambda: first.weight.data.copy_(first.weight.data.roll(1, 1)),
        lambda: second.wires.copy_(second.wires.flip(1)),
        lambda: second.wires.data[0].fill_(7),
        lambda: first.register_forward_hook(lambda module, inputs, output: 1 - output),
        lambda: model.network.__setitem__(2, LogicLayer(60, 60).eval()),
    ):
        before = model.predict_votes(bits)
        edit()
        assert not torch.equal(model.predict_votes(bits), before)
        assert torch.equal(model.predict_votes(bits), model(bits).int())
    model.network[-1].tau = 5.0
    assert model.to_circuit().tau == 5


def test_learned_wires_take_what_is_copied_into_them():
    layer, wires = LogicLayer(50, 30, wiring="learned", candidates=4), torch.randint(50, (2, 30))
    layer.wires.copy_(wires)
    layer.wires[1, 2] = wires[1, 2] = 49
    assert layer.wires.tolist() == wires.tolist()
    with pytest.raises(ValueError, match="from 0 to 49"):
        layer.wires.fill_(50)
    with pytest.raises(AttributeError):
        layer.wires.data = wires


@pytest.mark.parametrize("options", [{}, {"sampler": "gumbel"}, {"parametrisation": "truth_table"}])
def test_a_regulariser_on_the_probabilities_moves_the_gates(options):
    layer = LogicLayer(4, 50, **options)
    optimizer = torch.optim.Adam([layer.weight], 0.1)
    for _ in range(200):
        optimizer.zero_grad()
        layer.probabilities()[:, 6].clamp(min=1e-30).log().neg().sum().backward()
        optimizer.step()
    assert layer.chosen_gates().tolist() == [6] * 50
