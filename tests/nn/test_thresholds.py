"""Thresholds that gradient descent moves."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import needs, people, quiet_trainer

from lgn_lightning import ImageEncoder, LearnedThresholds, LogicClassifier
from lgn_lightning.callbacks import Discretise
from lgn_lightning.data import ArrayDataModule, TableDataModule
from lgn_lightning.nn.thresholds import thermometers

DENSE, TREES = {"type": "LogicLayer", "out_features": 60}, {"type": "LogicConv2d", "out_channels": 8, "kernel_size": 2}


def fitted(data, count, *layers, folder=None, steps=600):
    export = Discretise(folder)
    model = LogicClassifier(layers=[{"type": "LearnedThresholds", "count": count}, *layers], tau=5)
    quiet_trainer(max_steps=steps, check_val_every_n_epoch=None, val_check_interval=steps, callbacks=[export]).fit(
        model, data
    )
    return export


def test_they_start_evenly_spaced_and_other_bits_pass():
    layer, bits = LearnedThresholds([14], [1, 11, 2], 3), torch.rand(5, 14) < 0.5
    for training in (True, False):
        assert torch.equal(layer.train(training)(bits), bits[:, [0, 3, 6, 9, 12, 13]].float())
    images = torch.randint(256, (4, 3, 2, 2), dtype=torch.uint8)
    kept = LearnedThresholds([45, 2, 2], 15)(ImageEncoder((3, 2, 2), 15)(images))
    assert torch.equal(kept.flatten(1), ImageEncoder((3, 2, 2), 3)(images).float())


def test_the_gradient_is_that_of_a_soft_step(device):
    layer, values = LearnedThresholds([32], [32], 1).to(device), torch.arange(33, device=device)
    bits, upstream = values[:, None] > values[:-1], torch.randn(33, 1, device=device)
    (layer(bits) * upstream).sum().backward()

    def soft(position):
        return (bits.double() @ (-(((values[:-1].double() - position) / 2) ** 2) / 2).softmax(0)) @ upstream.double()

    assert layer.shift.grad.item() == pytest.approx((soft(15.501) - soft(15.499)).item() / 0.002 * 32 / 40, rel=1e-3)


def test_a_tables_thermometers_leave_out_gaps_and_categories():
    encoding = TableDataModule(people(), "label", bins=9, binning="quantile").encoder.encoding
    assert thermometers(encoding) == [9, 9, 1, 1, 1, 1, 1, 9]


@needs("cc")
def test_they_find_a_tables_rule_and_are_saved(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((6000, 2)), columns=["x", "y"])
    frame["label"] = (frame.x > 0.75) | (frame.y < 0.25)
    export = fitted(TableDataModule(frame, "label", bins=31, binning="quantile"), 1, DENSE, folder=tmp_path / "m")
    assert export.model.network[1].chosen().tolist() == [23, 7]
    assert export.report["test"]["accuracy"] > 0.98
    loaded = LogicClassifier.from_pretrained(tmp_path / "m")
    assert loaded.to_circuit().fingerprint == export.circuit.fingerprint
    fresh = LearnedThresholds(**loaded.network[1].settings())
    fresh.from_stages(export.circuit.stages[:1])
    assert fresh.chosen().tolist() == [23, 7]


@needs("cc")
@pytest.mark.parametrize("layers", [[DENSE], [TREES, {"type": "OrPool2d"}, DENSE], [{"type": "OrPool2d"}, DENSE]])
def test_they_find_the_brightness_that_tells_images_apart(layers, tmp_path):
    brightness = np.random.default_rng(0).integers(256, size=2000)
    images, labels = brightness.repeat(25).reshape(-1, 5, 5), brightness > 191
    export = fitted(ArrayDataModule(images, labels, ImageEncoder((5, 5), 15)), 1, *layers, folder=tmp_path / "m")
    assert export.model.network[1].chosen().tolist() == [11]
    assert np.array_equal(export.model.predict(images), labels)


def test_they_come_first():
    with pytest.raises(ValueError, match="right after the encoder"):
        LogicClassifier(layers=[DENSE, {"type": "LearnedThresholds"}, DENSE], encoder=8, classes=2)
    with pytest.raises(ValueError, match="do not make up"):
        LearnedThresholds([8], [3, 3])
