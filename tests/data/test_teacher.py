"""Training on another model's answers."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from support import all_inputs, quiet_trainer

from lgn_lightning import ImageEncoder, LogicClassifier, LogicRegressor
from lgn_lightning.callbacks import Budget, Discretise
from lgn_lightning.cli import main
from lgn_lightning.data import ArrayDataModule, Augment, SensorDataModule, TableDataModule, Teacher

NAMES = np.array(["cat", "ant", "bee"])
WHOLE = {"val_fraction": 0, "test_fraction": 0}


def animals(count=300):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.integers(6, size=(count, 3)), columns=["a", "b", "c"])
    return frame.assign(kind=NAMES[(frame.a + frame.b) // 4])


def first_batch(data):
    return next(iter(data.train_dataloader()))


def by_row(data, frame, answers):
    """The first batch's targets, and the answers for its rows, which must tell their inputs apart."""
    known = {row.tobytes(): one for row, one in zip(data.encoder.encoding.prepare(frame), answers, strict=True)}
    rows, targets = first_batch(data)
    return targets.numpy(), np.array([known[row.tobytes()] for row in rows.numpy()])


def table(frame, teacher, target="kind", **options):
    return TableDataModule(frame, target, teacher=teacher, binning="quantile", **WHOLE | options)


@pytest.mark.parametrize("columns", [["c", "a", "b"], None])
def test_a_scikit_learn_model_gets_the_rows_as_it_knows_them(columns):
    frame = animals()
    x = frame[columns] if columns else frame[["a", "b", "c"]].to_numpy()
    teacher = LogisticRegression().fit(x, frame.kind.str.upper().replace("ANT", " ant"))
    answers = teacher.predict_proba(x)
    frame.loc[::7, "kind"] = None
    np.testing.assert_allclose(*by_row(table(frame, teacher), frame, answers), atol=1e-6)


def test_a_model_without_probabilities_gives_its_class_and_may_lack_one():
    frame = animals()
    some = frame[frame.kind != "ant"]
    for teacher in (LinearSVC(), DecisionTreeClassifier()):
        said = teacher.fit(some[["a", "b"]], some.kind).predict(frame[["a", "b"]])
        np.testing.assert_array_equal(*by_row(table(frame, teacher), frame, said[:, None] == np.sort(NAMES)))


def test_the_share_and_the_temperature():
    frame = animals()
    data = table(frame, Teacher(np.tile([0.64, 0.36, 0], (len(frame), 1)), share=0.7, temperature=2))
    expected = np.array([0.4, 0.3, 0]) + 0.3 * (frame.kind.to_numpy()[:, None] == np.sort(NAMES))
    np.testing.assert_allclose(*by_row(data, frame, expected), atol=1e-6)


@pytest.mark.parametrize("saving", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "lineterminator": "\r\n"}])
def test_a_file_has_a_line_for_each_row_and_its_columns_in_any_order(tmp_path, saving):
    frame = animals()
    chances = torch.tensor(frame[["a", "b", "c"]].to_numpy(float)).softmax(1).numpy()
    pd.DataFrame(chances[:, ::-1], columns=["Cat", "probability_bee", "ANT"]).to_csv(tmp_path / "p.csv", **saving)
    frame.loc[::5, "kind"] = None
    frame.to_csv(tmp_path / "t.csv", index=False)
    np.testing.assert_allclose(*by_row(table(tmp_path / "t.csv", tmp_path / "p.csv"), frame, chances), atol=1e-6)


def test_answers_in_another_order_are_pointed_out(recwarn):
    frame = animals(3000)
    answers = frame.kind.to_numpy()[:, None] == np.sort(NAMES)
    first_batch(table(frame, answers))
    assert not recwarn
    with pytest.warns(UserWarning, match="in the data's order"):
        first_batch(table(frame, answers[::-1]))


def test_a_frame_without_names_gets_synthetic_rows():
    frame = pd.DataFrame(animals(3000).iloc[:, ::-1].to_numpy()).infer_objects()
    teacher = DecisionTreeClassifier().fit(frame.iloc[:, 1:].to_numpy(), frame[0])
    data = table(frame, Teacher(teacher, synthetic=1), "column0")
    rows, targets = first_batch(data)
    assert np.array_equal(np.array(data.classes)[targets.argmax(1)], NAMES[rows[:, 1:].sum(1) // 4])


def test_labels_and_numbers():
    frame = animals().drop(columns="kind")
    x, truths = frame.copy(), pd.DataFrame({"p": frame.a > 2, "q": frame.b > 1})
    forest = RandomForestClassifier(5, max_depth=1, random_state=0).fit(x, truths)
    expected = np.column_stack([one[:, 1] for one in forest.predict_proba(x)])
    np.testing.assert_allclose(*by_row(table(frame.join(truths), forest, ["p", "q"]), x, expected), atol=1e-9)
    line = LinearRegression().fit(x, 1000 * x.a - x.b)
    data, exporter = table(frame.assign(y=1000.0 * x.a[::-1].to_numpy()), line, "y", task="regression"), Discretise()
    quiet_trainer(max_steps=300, limit_val_batches=0, callbacks=[exporter]).fit(LogicRegressor(2, 300), data)
    assert np.corrcoef(exporter.model.predict(x).ravel(), line.predict(x))[0, 1] > 0.98


def test_a_torch_module_labels_each_augmented_image_and_keeps_its_mode():
    images = torch.randint(256, (64, 1, 4, 4), dtype=torch.uint8)
    teacher = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(), torch.nn.Linear(16, 3))
    data = ArrayDataModule(
        images, np.arange(64) % 3, ImageEncoder((4, 4)), augment=Augment(shift=1), teacher=teacher, **WHOLE
    )
    rows, targets = first_batch(data)
    assert teacher.training and teacher[1].training
    torch.testing.assert_close(targets, teacher.eval()(rows / 255).softmax(1))


def test_synthetic_rows_are_new_and_labelled_as_they_are():
    frame = animals(60).assign(c=lambda own: pd.Categorical(NAMES[own.c % 3]))

    class Rule:
        def predict_proba(self, x):
            return np.eye(3)[(x[:, 0] + (x[:, 2] == "bee")).astype(int) % 3]

    data = table(frame, Teacher(Rule(), synthetic=0.8), batch_size=500)
    every = pd.MultiIndex.from_product([range(6), range(6), NAMES], names=["a", "b", "c"]).to_frame(index=False)
    np.testing.assert_array_equal(*by_row(data, every, Rule().predict_proba(every.to_numpy())))
    assert len(first_batch(data)[0].unique(dim=0)) > 1.5 * len(frame.drop_duplicates())
    assert torch.equal(first_batch(data)[0], first_batch(data)[0])


@pytest.mark.parametrize(
    "settings, steps, more",
    [
        ({"depth": 2, "width": 200}, 300, []),
        ({"method": "refit", "class_weights": "balanced"}, 3, []),
        ({"method": "refit"}, 1, [Budget(max_flash=600)]),
    ],
)
def test_the_pupil_learns_the_teachers_rule_from_rows_with_other_labels(settings, steps, more):
    x = all_inputs(8)
    rule, noise = x[:, 0] & x[:, 3] | x[:, 5], np.random.default_rng(0).integers(2, size=256).astype(bool)
    teacher = Teacher(DecisionTreeClassifier().fit(x, rule), synthetic=0.5)
    data, exporter = ArrayDataModule(x[::3], noise[::3], teacher=teacher, **WHOLE), Discretise()
    trainer = quiet_trainer(max_steps=steps, limit_val_batches=0, callbacks=[*more, exporter])
    trainer.fit(LogicClassifier(**settings), data)
    assert (exporter.model.predict(x) == rule).mean() > 0.95
    assert exporter.report["recipe"]["data"]["teacher"]["source"] == "DecisionTreeClassifier"


def test_one_of_our_models_teaches_and_so_does_its_file(tmp_path, capsys):
    frame, exporter = animals(), Discretise(tmp_path / "large")
    quiet_trainer(max_steps=2, limit_val_batches=0, callbacks=[exporter]).fit(
        LogicClassifier(method="refit"), table(frame, None)
    )
    chances = exporter.model.predict_proba(frame).numpy()
    np.testing.assert_allclose(*by_row(table(frame, exporter.model), frame, chances), atol=1e-6)
    frame.to_csv(rows := tmp_path / "t.csv", index=False)
    main(["predict", str(tmp_path / "large"), str(rows), "--probabilities"])
    (tmp_path / "private.csv").write_text(capsys.readouterr().out)
    flags = f"--data.path {rows} --data.target kind --data.test_fraction 0 --out {tmp_path}/small"
    main(["fit", "--config", "table", *flags.split(), "--data.teacher.source", str(tmp_path / "private.csv")])
    assert (LogicClassifier.from_pretrained(tmp_path / "small/model").predict(frame) == frame.kind).mean() > 0.98
    card = (tmp_path / "small/model/README.md").read_text()
    assert "stored answers" in card and "private.csv" not in card


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda frame: table(frame, np.ones((300, 3)) / 3, test_fraction=0.2), "separate test data"),
        (lambda frame: table(frame, np.ones((299, 3)) / 3), r"shape \[300, 3\]; got \[299, 3\]"),
        (lambda frame: table(frame, np.ones((300, 3))), "add up to 1"),
        (lambda frame: table(frame, np.full((300, 3), np.nan)), "add up to 1"),
        (lambda frame: table(frame, frame), "needs a column 'ant'"),
        (lambda frame: table(frame, Teacher("p.csv", synthetic=0.5)), "a model"),
        (lambda frame: table(frame, Teacher("p.csv", share=2)), "from 0 to 1"),
        (lambda frame: table(frame, LogisticRegression()), "not fitted"),
        (lambda frame: table(frame, LogisticRegression().fit(frame[["a"]], frame.b)), "the teacher has labels"),
        (lambda frame: table(frame.to_dict("list"), torch.nn.Linear(3, 3)), "pandas data frame"),
        (lambda frame: SensorDataModule(frame, "kind", teacher="p.csv"), "sensor's windows"),
    ],
)
def test_what_cannot_teach_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        first_batch(make(animals()))
