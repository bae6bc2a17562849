import copy

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping
from sklearn import metrics
from support import SAMPLERS, TNORMS, all_inputs, quiet_trainer
from torch.utils.data import DataLoader, TensorDataset

from lgn_lightning import Circuit, GroupSum, LogicClassifier, LogicLayer
from lgn_lightning.callbacks import AnnealBeta, Discretise
from lgn_lightning.data import ArrayDataModule, DigitsDataModule
from lgn_lightning.nn.freezing import Freezer

BITS = all_inputs(8)
LABELS = np.where(BITS[:, 0] & BITS[:, 1] | BITS[:, 2], "on", "off")


def data(**options):
    return ArrayDataModule(BITS, LABELS, **{"batch_size": 32, **options})


class Recorder(Callback):
    def __init__(self, read, hook="on_train_batch_end"):
        self.values = []
        setattr(self, hook, lambda trainer, module, *_: self.values.append(read(trainer, module)))


@pytest.mark.parametrize("tnorm", TNORMS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_method_learns_a_formula(tnorm, sampler, device):
    model = LogicClassifier(2, 300, tnorm=tnorm, sampler=sampler)
    quiet_trainer(max_steps=300, check_val_every_n_epoch=20, accelerator=device.type).fit(model, data())
    assert (model.predict(BITS) == LABELS).mean() >= 0.95


def test_the_last_layer_is_rounded_up_to_the_classes():
    assert LogicClassifier(width=[7, 11], encoder=4, classes=10).network[2].wires.shape == (2, 20)
    assert [layer.out_features for layer in LogicClassifier(2, 25, encoder=4, classes=10).network[1:-1]] == [25, 30]


def test_scores_are_those_of_the_circuit_and_agree_with_scikit_learn():
    model, digits = LogicClassifier(2, 200, init="gaussian", freeze=0), DigitsDataModule()
    trainer = quiet_trainer(max_steps=30)
    trainer.fit(model, digits)
    (scores,) = trainer.test(model, digits, verbose=False)
    images, truth = digits.splits["test"].take(slice(None))
    predicted, relaxed = model.predict(images), model.train()(images).argmax(1)
    assert scores["test/accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores["test/balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(truth, predicted))
    assert scores["test/f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert scores["test/gap"] == pytest.approx(
        metrics.accuracy_score(truth, relaxed) - scores["test/accuracy"], abs=1e-6
    )
    assert scores["test/gap"] > 0.05


def test_any_stack_and_a_plain_dataloader():
    model = LogicClassifier(
        layers=torch.nn.Sequential(LogicLayer(8, 100, "zadeh"), LogicLayer(100, 100, sampler="gumbel"), GroupSum(2, 2))
    )
    loader = DataLoader(
        TensorDataset(torch.tensor(BITS).float(), torch.tensor(LABELS == "on").long()), 64, shuffle=True
    )
    exporter = Discretise()
    trainer = quiet_trainer(max_epochs=60, callbacks=[exporter], check_val_every_n_epoch=30)
    trainer.fit(model, loader, DataLoader(loader.dataset, 256))
    assert exporter.model.report["validation"]["accuracy"] > 0.9
    assert (
        np.concatenate(trainer.predict(model, DataLoader(loader.dataset, 100))).tolist() == model.predict(BITS).tolist()
    )


@pytest.mark.parametrize(
    ("x", "label", "message"),
    [(0.5, 2, "from 0 to 1; got 2"), (0.5, -100, "got -100"), (np.nan, 0, "NaN"), (3.0, 0, "between 0 and 1")],
)
def test_bad_batches_are_named(x, label, message):
    loader = DataLoader(TensorDataset(torch.full((4, 8), x), torch.full((4,), label)), 4)
    with pytest.raises(ValueError, match=message):
        quiet_trainer(max_steps=1, limit_val_batches=0).fit(LogicClassifier(1, 4, encoder=8, classes=2), loader)


@pytest.mark.parametrize(
    "options",
    [
        {"depth": 0},
        {"width": -1},
        {"tnorm": "x"},
        {"lr": 0},
        {"schedule": "x"},
        {"freeze": 2},
        {"layers": [torch.nn.ReLU()]},
    ],
    ids=str,
)
def test_bad_settings_are_named_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options)).replace("layers", "ReLU")):
        LogicClassifier(**options)


def test_predict_never_uses_a_stale_circuit():
    model = LogicClassifier(2, 60, init="gaussian", encoder=8, classes=3)
    optimizer = torch.optim.Adam(model.parameters(), 2, fused=True)
    model(torch.tensor(BITS)).logsumexp(1).sum().backward()
    for change in (
        optimizer.step,
        lambda: model.network[1].weight.data.neg_(),
        lambda: model.network[2].wires.data.fill_(3),
    ):
        before = model.predict_votes(BITS)
        change()
        assert not torch.equal(model.predict_votes(BITS), before)
        assert torch.equal(model.predict_votes(BITS), Circuit.from_module(model).votes(torch.tensor(BITS)))


def test_freezing_closes_the_gap_and_thawing_keeps_the_gates():
    network = torch.nn.Sequential(LogicLayer(8, 50), LogicLayer(50, 50), GroupSum(2))
    before, freezer, x = copy.deepcopy(network.state_dict()), Freezer(network), torch.tensor(BITS)
    votes = Circuit.from_module(network).votes(x).float()
    freezer.freeze(0.5)
    network(x).logsumexp(1).sum().backward()
    assert (network[1].weight.grad == 0).all(1).view(2, 25).sum(1).tolist() in ([12, 13], [13, 12])
    freezer.freeze(1)
    assert torch.equal(network[0].weight, before["0.weight"])
    assert torch.equal(network(x), votes)
    freezer.thaw()
    assert torch.equal(Circuit.from_module(network).votes(x).float(), votes)
    assert (network[0].weight != before["0.weight"]).sum(1).max() == 1
    assert network.state_dict().keys() == before.keys()
    assert (network[0].probabilities() > 0).all()


@pytest.mark.parametrize("weight_decay", [0, 0.2])
def test_a_fit_ends_without_a_gap_and_can_go_on(weight_decay):
    model = LogicClassifier(2, 100, init="gaussian", weight_decay=weight_decay)
    trainer = quiet_trainer(max_steps=1000, val_check_interval=1000, check_val_every_n_epoch=None)
    trainer.fit(model, DigitsDataModule())
    assert trainer.callback_metrics["val/gap"] == 0
    assert (model.network[1].probabilities() > 0).all()


def test_the_best_weights_are_exported_and_the_trained_ones_stay():
    def spoil(trainer, module):
        if trainer.global_step == 200:
            module.network[2].weight.data.neg_()

    exporter, model = Discretise(), LogicClassifier(2, 100, freeze=0)
    accuracy = Recorder(lambda trainer, _: trainer.callback_metrics["val/accuracy"].item(), "on_validation_end")
    trainer = quiet_trainer(
        max_steps=205,
        val_check_interval=50,
        check_val_every_n_epoch=None,
        callbacks=[exporter, accuracy, Recorder(spoil)],
    )
    trainer.fit(model, data())
    assert exporter.model.report["training"]["best_step"] == 150
    assert exporter.model.report["validation"]["accuracy"] == pytest.approx(max(accuracy.values))
    assert (model.predict(BITS) == LABELS).mean() < 0.6 < (exporter.model.predict(BITS) == LABELS).mean()
    assert len(exporter.model.network[1].weight.unique()) > 100


@pytest.mark.parametrize(("schedule", "quarter"), [("linear", 0.79), ("cosine", 0.877), ("exponential", 0.632)])
def test_annealing_scales_the_learned_beta(schedule, quarter):
    ratio = Recorder(lambda _, module: (module.network[1].noise_scale() / module.network[1].beta.abs()).item())
    quiet_trainer(max_steps=5, callbacks=[AnnealBeta(schedule, 1, 0.16), ratio]).fit(
        LogicClassifier(1, 10, sampler="gumbel"), data()
    )
    assert [ratio.values[step] for step in (0, 1, 4)] == pytest.approx([1, quarter, 0.16], abs=1e-3)


def test_accumulation_equals_a_larger_batch():
    weights = []
    for batch_size, accumulate in [(64, 1), (16, 4)]:
        torch.manual_seed(0)
        model = LogicClassifier(2, 20, init="gaussian", lr=0.01)
        trainer = quiet_trainer(max_steps=6, accumulate_grad_batches=accumulate, limit_val_batches=0)
        trainer.fit(model, data(batch_size=batch_size, val_fraction=0, test_fraction=0))
        weights.append(model.state_dict())
    torch.testing.assert_close(*weights, atol=1e-3, rtol=0)


def test_clipping_early_stopping_and_mixed_precision():
    norm = Recorder(lambda _, module: torch.nn.utils.get_total_norm([one.grad for one in module.parameters()]).item())
    exporter, stopper = Discretise(), EarlyStopping("val/accuracy", mode="max", patience=15)
    trainer = quiet_trainer(
        max_epochs=500, gradient_clip_val=1e-3, precision="bf16-mixed", callbacks=[exporter, stopper, norm]
    )
    trainer.fit(LogicClassifier(2, 200), data())
    assert max(norm.values) == pytest.approx(1e-3, rel=1e-3)
    assert trainer.current_epoch < 200
    assert exporter.model.report["test"]["accuracy"] > 0.9


def test_class_weights_move_the_decision():
    bits, labels = np.zeros((200, 4), bool), np.arange(200) % 10 == 0
    for weights, expected in [(None, False), ([1.0, 50.0], True)]:
        model = LogicClassifier(1, 40, class_weights=weights)
        quiet_trainer(max_steps=400, limit_val_batches=0).fit(model, ArrayDataModule(bits, labels))
        assert model.predict(bits[:1]).tolist() == [expected]
    model = LogicClassifier(1, 40, class_weights="balanced")
    quiet_trainer(max_steps=1).fit(model, ArrayDataModule(bits, labels, val_fraction=0, test_fraction=0))
    assert model.task.weights.tolist() == pytest.approx([200 / 2 / 180, 200 / 2 / 20])
