import pickle

import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import people

from lgn_lightning import LogicClassifier, LogicGateClassifier, LogicGateRegressor


@parametrize_with_checks(
    [LogicGateClassifier(depth=2, width=120, max_steps=100, lr=0.2, validation_fraction=0), LogicGateRegressor()]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(StandardScaler(), LogicGateClassifier(max_steps=200, random_state=0))
    assert cross_val_score(pipeline, *load_iris(return_X_y=True), cv=3).mean() > 0.88


def test_a_data_frame_with_gaps_categories_and_text_labels(tmp_path):
    frame = people()
    rows, labels = frame.drop(columns="label"), frame.label
    estimator = LogicGateClassifier(max_steps=300, random_state=0, class_weight={"yes": 1.2}).fit(rows, labels)
    assert estimator.score(rows, labels) > 0.9
    expected = estimator.predict(rows).tolist()
    assert pickle.loads(pickle.dumps(estimator)).predict(rows).tolist() == expected
    assert (
        LogicClassifier.from_pretrained(estimator.model_.save_pretrained(tmp_path)).predict(rows).tolist() == expected
    )
    with pytest.raises(ValueError, match="feature names"):
        estimator.predict(rows.rename(columns={"age": "years"}))


def test_a_small_table_gives_one_model_in_any_order_and_keeps_its_sorted_measure():
    frame = people(150)[["age", "city", "income"]].dropna()
    first, second = (
        LogicGateRegressor(random_state=0).fit(rows[["age", "city"]], rows.income) for rows in (frame, frame[::-1])
    )
    assert first.predict(frame[["age", "city"]]).tolist() == second.predict(frame[["age", "city"]]).tolist()
    rising = frame[["age"]].assign(heat=range(300, 300 + len(frame)))
    assert LogicGateRegressor(random_state=0).fit(rising, rising.heat / 7).score(rising, rising.heat / 7) > 0.95
