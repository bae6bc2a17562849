"""Edges and colours, as torch computes them and as tables do."""

import json
from itertools import combinations

import numpy as np
import pytest
import torch
from support import needs, quiet_trainer, shell

from benchmarks.cards import write_card
from lgn_lightning import Contrast2d, ImageEncoder, LogicClassifier, load_circuit
from lgn_lightning.callbacks import Discretise, Refit
from lgn_lightning.data import ArrayDataModule

FRONT = [{"type": "Contrast2d"}, {"type": "OrPool2d", "kernel_size": 3}]


def through_stages(layer, bits):
    signals = bits.numpy()
    for stage in layer.to_stages():
        signals = stage.apply(signals)
    return signals.reshape(len(bits), *layer.out_shape)


def by_hand(levels, steps, colour_steps, brightness):
    green = levels[:, levels.shape[1] // 2]
    here = green[:, :-1, :-1]
    pairs = [(here, green[:, :-1, 1:], steps), (here, green[:, 1:, :-1], steps)]
    pairs += [(a, b, colour_steps) for a, b in combinations(levels[..., :-1, :-1].swapaxes(0, 1), 2)]
    planes = [plane for a, b, own in pairs for step in own for plane in (a >= b + step, b >= a + step)]
    return np.stack(planes + [plane for level in brightness for plane in (here >= level, here < level)], 1)


@pytest.mark.parametrize(
    ("colours", "thresholds", "settings"),
    [
        (3, 31, (range(1, 10), range(1, 10), range(1, 32))),
        (1, 31, ([9], [1], [])),
        (3, 7, ([], [7], [1])),
        (3, 12, ([3, 5], [], [12])),
        (1, 1, ([], [], [1])),
    ],
    ids=str,
)
def test_both_forms_compare_every_two_levels_rightly(colours, thresholds, settings, device):
    pairs = np.indices((thresholds + 1,) * 2).reshape(2, -1)
    levels = np.random.default_rng(0).integers(thresholds + 1, size=(pairs.shape[1], colours, 3, 4))
    levels[:, colours // 2, 0, :2] = pairs.T
    encoder = ImageEncoder((colours, 3, 4), thresholds)
    bits = encoder(torch.tensor(np.array([-1, *encoder.encoding.cuts])[levels] + 1, dtype=torch.uint8))
    layer, expected = Contrast2d(encoder.encoding.bit_shape, thresholds, *settings), by_hand(levels, *settings)
    assert np.array_equal(through_stages(layer, bits), expected)
    assert np.array_equal(layer(bits.to(device)).cpu(), expected)
    assert np.array_equal(layer(bits[None].unflatten(-1, layer.in_shape).float())[0], expected)


def stripes(count):
    """Faint, across or down, on any background: no threshold of a pixel tells which."""
    generator = np.random.default_rng(count)
    labels, lines = generator.integers(2, size=count), np.indices((7, 7)) % 2
    return (generator.integers(230, size=(count, 3, 1, 1)) + 20 * lines[labels][:, None]).astype(np.uint8), labels


@needs("cc", "iverilog")
@pytest.mark.parametrize(
    ("settings", "steps", "callbacks"),
    [
        ({"method": "refit", "nodes": 20, "tau": 2, "layers": FRONT}, 3, []),
        ({"layers": [*FRONT, {"type": "LogicLayer", "out_features": 200}]}, 100, []),
        ({"layers": [FRONT[0], {"type": "LogicLayer", "out_features": 2}]}, 1, [Refit(nodes=20, tau=2)]),
    ],
    ids=["refitted", "by gradients", "Refit"],
)
def test_a_model_on_it_sees_faint_stripes_and_keeps_doing_so(settings, steps, callbacks, tmp_path):
    export, (images, labels) = Discretise(tmp_path / "model"), stripes(100)
    data = ArrayDataModule(*stripes(600), ImageEncoder((3, 7, 7), 31), val_fraction=0.2)
    quiet_trainer(max_steps=steps, callbacks=[*callbacks, export]).fit(LogicClassifier(**settings), data)
    model = LogicClassifier.from_pretrained(tmp_path / "model")
    assert np.array_equal(model.predict(images), labels)
    write_card(model, tmp_path / "small", with_circuit=True)
    assert LogicClassifier.from_pretrained(tmp_path / "small").to_circuit().fingerprint == export.circuit.fingerprint
    export.circuit.export_verilog(tmp_path, test_vectors=8)
    shell("iverilog", "-g2001", "-o", "simulation", "model_tb.v", "model.v", cwd=tmp_path)
    assert "PASS" in shell("vvp", "simulation", cwd=tmp_path).stdout
    recipe = json.loads((tmp_path / "model" / "metrics.json").read_text())["recipe"]["model"]
    from_card = LogicClassifier(**recipe, encoder=model.encoder, classes=model.classes)
    assert from_card.describe()["layers"][:2] == model.describe()["layers"][:2]


def test_refitting_on_it_resumes_and_takes_a_budget(lgn, tmp_path):
    model = {"method": "refit", "layers": FRONT, "nodes": 200, "tau": 2}
    settings = {"data_type": "digits", "data": {"thresholds": 31}, "model": model, "trainer": {"max_steps": 2}}
    (tmp_path / "run.yaml").write_text(json.dumps(settings))
    fit, resumed = ["fit", "--config", tmp_path / "run.yaml"], ["--ckpt_path", tmp_path / "a/last.ckpt"]
    lgn(*fit, "--out", tmp_path / "a")
    lgn(*fit, *resumed, "--out", tmp_path / "b")
    assert load_circuit(tmp_path / "a/model").fingerprint == load_circuit(tmp_path / "b/model").fingerprint
    other = ["--model.layers", json.dumps(FRONT[:1])]
    assert "other layers" in lgn(*fit, *resumed, *other, "--out", tmp_path / "c", fails=True)
    lgn(*fit, "--max-luts", 300, "--out", tmp_path / "d")
    assert json.loads((tmp_path / "d/model/metrics.json").read_text())["estimated_costs"]["luts"] <= 300


@pytest.mark.parametrize(
    ("layers", "encoder", "cause"),
    [
        (FRONT, ImageEncoder((3, 7, 7), 3), "--data.thresholds 31"),
        (FRONT, ImageEncoder((7, 7), 32), "thresholds before a Contrast2d"),
        (FRONT, ImageEncoder((1, 7), 31), "at least 2 × 2"),
        (FRONT, 49, "image"),
        (FRONT[::-1], ImageEncoder((7, 7), 31), "right after the encoder"),
        ([{"type": "Contrast2d", "steps": [10]}], ImageEncoder((7, 7), 31), "each of steps"),
        ([{"type": "Contrast2d", "steps": 2}], ImageEncoder((7, 7), 31), "a list"),
        ([{"type": "Contrast2d", "steps": [], "brightness": []}], ImageEncoder((7, 7), 31), "tests"),
        ([{"type": "LogicLayer", "out_features": 4}], 49, "Refit callback"),
        ([{"type": "GroupSum", "classes": 2}], 49, "leave them out"),
    ],
)
def test_what_cannot_work_is_refused(layers, encoder, cause):
    with pytest.raises(ValueError, match=cause):
        LogicClassifier(method="refit", layers=layers, encoder=encoder, classes=2)
