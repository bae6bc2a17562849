"""The callbacks on a LightningModule that is not ours."""

import json
import sys
from pathlib import Path

import own_module
import pandas as pd
import pytest
import safetensors.torch
import torch
from hub_stand_in import WRITE_TOKEN
from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from own_module import BITS, LABELS, Own, Spoil, loader
from support import quiet_trainer, shell

from lgn_lightning import GroupSum, LogicClassifier, LogicLayer, load_circuit
from lgn_lightning.callbacks import AnnealBeta, Discretise, Freeze, LogGates, PushToHub, Rewire
from lgn_lightning.data import DigitsDataModule


def accuracy(circuit):
    return (circuit.predict(BITS) == LABELS.numpy()).mean()


def test_the_best_weights_are_saved_and_the_module_keeps_its_own(tmp_path):
    module, exporter = Own(), Discretise(tmp_path, monitor="mistakes", mode="min")
    quiet_trainer(max_steps=120, callbacks=[Spoil(), exporter]).fit(module, loader(True), loader())
    assert accuracy(load_circuit(tmp_path)) == 1 - exporter.report["monitor"]["value"] > 0.95
    assert exporter.report["training"]["best_step"] < 119
    assert (module.eval()(BITS).argmax(1) == LABELS).float().mean() < 0.8
    module.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    assert torch.equal((2 * module(BITS)).int(), exporter.circuit.votes(BITS))
    with pytest.raises(ValueError, match="load_circuit"):
        LogicClassifier.from_pretrained(tmp_path)


def test_two_processes_keep_the_best_weights_with_the_users_loaders(tmp_path):
    shell(sys.executable, own_module.__file__, tmp_path, cwd=tmp_path)
    own, ours = (json.loads(Path(tmp_path, name, "metrics.json").read_text()) for name in ("own", "ours"))
    assert accuracy(load_circuit(tmp_path / "own")) == 1 - own["monitor"]["value"] > 0.95
    assert accuracy(load_circuit(tmp_path / "ours")) == ours["validation"]["accuracy"] > 0.95
    assert ours["validation"]["samples"] == 256


def test_what_cannot_work_stops_the_run_at_its_start():
    with pytest.raises(ValueError, match="mode='max' or mode='min'"):
        Discretise(monitor="mistakes")
    with pytest.raises(ValueError, match="monitors 'val_loss', but the module logs 'mistakes'"):
        quiet_trainer(max_epochs=1, callbacks=[Discretise(monitor="val_loss")]).fit(Own(), loader(), loader())
    module, trainer = Own(), quiet_trainer(max_epochs=9, callbacks=[Discretise()])
    module.first.register_forward_hook(lambda module, inputs, output: output.tanh())
    with pytest.raises(ValueError, match=r"layer first \(LogicLayer\) uses `tanh`"):
        trainer.fit(module, loader())
    assert trainer.global_step == 0


def test_a_module_without_forward_on_our_data_with_every_callback(hub, tmp_path, monkeypatch):
    class Bare(LightningModule):
        def __init__(self, encoder):
            super().__init__()
            self.net = torch.nn.Sequential(encoder, LogicLayer(256, 500, sampler="gumbel"), GroupSum(10, 3))

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.Adam([self.net[1].weight], 0.1)

    monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
    data, logger = DigitsDataModule(), CSVLogger(tmp_path)
    callbacks = [AnnealBeta(), LogGates(), Freeze(), Rewire(), Discretise(tmp_path / "model"), PushToHub("owner/own")]
    quiet_trainer(max_steps=200, limit_val_batches=0, callbacks=callbacks, logger=logger).fit(Bare(data.encoder), data)
    images, labels = data.splits["test"].take(slice(None))
    assert (load_circuit("owner/own", cache_dir=tmp_path).predict(images) == labels.numpy()).mean() > 0.7
    assert "gates_0/XOR" in pd.read_csv(Path(logger.log_dir, "metrics.csv"))


class Gap(Callback):
    """Between the relaxed network and its circuit, after the last step."""

    def on_train_batch_end(self, trainer, module, *_):
        with torch.no_grad():
            self.size = (module(BITS) - module.eval()(BITS)).abs().max().item()
        module.train()


class Endless(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(loader(True))


@pytest.mark.parametrize(
    ("limits", "stops_early"),
    [
        ({"max_steps": 400}, False),
        ({"max_epochs": 50}, False),
        ({"max_time": {"seconds": 3}}, False),
        ({"max_epochs": -1}, True),
        ({}, True),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*max_epochs")
def test_gates_and_wires_freeze_however_the_run_ends(limits, stops_early, monkeypatch):
    module, gap = Own(wiring="learned", candidates=4), Gap()
    stopper = [EarlyStopping("mistakes")] * stops_early
    trainer = quiet_trainer(**limits, callbacks=[Freeze(), Rewire(), gap, *stopper])
    # A clock that goes by the steps, so that a busy machine changes nothing.
    monkeypatch.setattr("lightning.pytorch.callbacks.Timer.time_elapsed", lambda *_: trainer.global_step / 300)
    batches = torch.utils.data.DataLoader(Endless(), None) if limits == {"max_epochs": 50} else loader(True)
    trainer.fit(module, batches, loader())
    assert gap.size == 0
    assert trainer.global_step < 1000 and not trainer.min_epochs
    assert not any("frozen" in name for name in module.state_dict())


def test_our_model_freezes_with_no_limit_and_yields_to_the_users_callback():
    model, gap = LogicClassifier(2, 60, init="gaussian", encoder=8, classes=2), Gap()
    trainer = quiet_trainer(max_epochs=-1, callbacks=[EarlyStopping("val/accuracy", mode="max"), gap])
    trainer.fit(model, loader(True), loader())
    assert gap.size == 0
    trainer = quiet_trainer(max_steps=100, callbacks=[Freeze(0), gap])
    trainer.fit(LogicClassifier(2, 60, init="gaussian", encoder=8, classes=2), loader())
    assert gap.size > 0
