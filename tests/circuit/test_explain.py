import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import AWKWARD_NAMES, all_inputs, naive_votes, random_circuit, random_table_circuit, votes_by_rules

from lgn_lightning import Circuit, LogicGateClassifier, load_circuit
from lgn_lightning.circuit import Stage
from lgn_lightning.circuit.encodings import BitEncoding, Column, ImageEncoding, TableEncoding


def loans():
    """Class "no" gets a vote for age <= 30; "yes" gets one for age > 30 and city = Oslo. Nothing reads the pet."""
    columns = (
        Column("age", "number", (30.5,), missing=0, whole=True),
        Column("city", "category", categories=("Oslo", "Rome"), missing=254),
        Column("pet", "category", categories=("cat",), missing=254),
    )
    return Circuit([Stage(4, [12, 1], [[0, 0], [3, 1]])], ["no", "yes"], TableEncoding(columns))


def test_gate_counts():
    assert loans().explain().gate_counts().tolist() == [[int(gate in (1, 12)) for gate in range(16)]]


def test_dependence_names_only_what_a_class_reads():
    explanation = loans().explain()
    assert {label: {name for name, _ in top} for label, top in explanation.top_features().items()} == {
        "no": {"age"},
        "yes": {"age", "city"},
    }
    assert np.sign(explanation.influence.direction).tolist() == [[-1, 0, 0, 0], [1, 1, 0, 0]]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("make", [random_circuit, random_table_circuit])
def test_an_input_that_can_change_a_vote_has_some_dependence(make, seed):
    circuit, bits = make(seed, [8, 10, 10, 6], 3), all_inputs(8)
    matters = np.stack(
        [(naive_votes(circuit, bits ^ flip) != naive_votes(circuit, bits)).any(0) for flip in np.eye(8, dtype=bool)], 1
    )
    assert (circuit.explain().dependence()[matters] > 0).all()


def test_a_decision_in_the_users_terms():
    decision = loans().explain().decision({"age": [44], "city": ["Oslo"], "pet": ["cat"]})
    assert (decision.prediction, decision.votes) == ("yes", {"no": 0, "yes": 1})
    flips = [(flip.feature, flip.before, flip.after, flip.vote_changes, flip.prediction) for flip in decision.flips]
    assert flips == [("age", "> 30", "<= 30", [1, -1], "no"), ("city", "Oslo", "Rome", [0, -1], "no")]


def test_flips_match_flipping_by_hand():
    circuit, bits = random_circuit(0, [30, 200, 90], 3), np.random.default_rng(0).random((2, 30)) < 0.5
    decision = circuit.explain().decision(bits, index=1, count=30)
    changes = naive_votes(circuit, bits[1] ^ np.eye(30, dtype=bool)) - naive_votes(circuit, bits[1:])
    assert len(decision.flips) > 5
    assert all(flip.vote_changes == changes[int(flip.feature[1:])].tolist() for flip in decision.flips)
    assert [flip.lead_change for flip in decision.flips] == sorted(flip.lead_change for flip in decision.flips)


def test_rules_read_as_conditions():
    rules = loans().explain().rules()
    assert "+1 if not [age > 30]" in rules
    assert "+1 if [age > 30] and [city = Oslo]" in rules


@pytest.mark.parametrize("seed", range(8))
def test_rules_evaluate_to_the_votes(seed):
    circuit = random_circuit(seed, [6, 30, 30, 30, 30, 30, 12], 2, gates=[1, 2, 4, 6, 7, 8, 9, 13])
    circuit = random_table_circuit(4 * seed, [6, 20, 20, 40], 2) if seed >= 4 else circuit
    text = re.sub(r"not (\[x\d\]|t\d+)", r"(not \1)", circuit.explain().rules())
    text = re.sub(r"\[x(\d)\]", r"x[\1]", text).replace("xor", "^")
    assert "where" in text or seed >= 4
    for x, expected in zip(all_inputs(6).tolist(), naive_votes(circuit, all_inputs(6)).tolist(), strict=True):
        assert votes_by_rules(text, x) == expected


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("encoding", [BitEncoding(9, tuple(AWKWARD_NAMES)), ImageEncoding((1, 3, 3))])
def test_figures_draw_awkward_names_as_text(encoding):
    explanation = random_circuit(0, [9, 20, 18], AWKWARD_NAMES, encoding).explain()
    decision = explanation.decision(np.ones((1, 9), np.uint8))
    figures = explanation.plot_dependence(), explanation.plot_decision(decision), explanation.plot_circuit()
    for figure in figures:
        figure.savefig(picture := io.BytesIO(), format="png")
        assert len(Image.open(picture).convert("L").getcolors()) > 50
        texts = "\n".join(text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text")))
        # As they were given, but on one line, and with no dollar sign left for Matplotlib to take for a formula.
        assert all(name in texts for name in ['say "hi"', "*/ x /*", "two\\nlines", "Łódź 猫", r"\$x^\$", "{{7*7}}"])
    assert "two\\nlines" in explanation.rules()


def test_a_circuit_of_tables_is_drawn_as_truth_tables():
    circuit = Circuit([Stage(3, [0b00010111, 0b10000000], [[0, 2], [1, 1], [2, 0]])], 2)
    majority, none = circuit.explain().plot_gates().axes
    assert majority.collections[0].get_array()[::-1].tolist() == [[0, 0], [0, 1], [0, 1], [1, 1]]
    assert none.texts[0].get_text().split() == ["Rows:", "x2", "x1", "Columns:", "x0"]


def test_the_gate_chart_shows_each_layers_shares():
    explanation = Circuit([Stage(2, [1, 1, 1, 6], [[0] * 4, [1] * 4]), Stage(4, [7, 7], [[0, 1], [2, 3]])], 2).explain()
    bars = [bar.get_height() for bar in explanation.plot_gates().axes[0].patches]
    assert {index: height for index, height in enumerate(bars) if height} == {1: 75, 6: 25, 16 + 7: 100}


def test_effects_are_the_probability_that_shuffling_loses():
    circuit = Circuit([Stage(2, [2, 1], [[0, 0]])], 2, tau=1 / np.log(9))
    effects = circuit.explain(np.tile(all_inputs(2), (1000, 1))).dependence()
    # Half of the shuffles flip the bit, and each of those takes the class from 90% to 10%.
    assert effects == pytest.approx(np.array([[40, 0], [40, 0]]), abs=3)


@pytest.mark.parametrize("seed", range(3))
def test_planted_causes_come_before_noise_that_the_model_has_learned(seed, lgn, tmp_path):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({f"noise{index}": generator.normal(size=900).round(3) for index in range(4)})
    frame = frame.assign(strong=generator.choice(["f", "m"], 900), weak=generator.integers(3, size=900))
    chance = 0.1 + 0.55 * (frame.strong == "f") + 0.3 * (frame.weak == 0) * (frame.strong == "m")
    frame.assign(y=generator.random(900) < chance).to_csv(tmp_path / "t.csv", index=False)
    lgn("fit", "--config", "table", "--data.path", tmp_path / "t.csv", "--data.target", "y", "--out", tmp_path)
    for top in load_circuit(tmp_path / "model").explain().top_features().values():
        assert top[0][0] == "strong"
        assert all(value < top[0][1] / 2 for name, value in top if name.startswith("noise"))
    for more in ([], [tmp_path / "t.csv"]):
        assert "False: strong (" in lgn("explain", tmp_path / "model", *more)


def test_a_model_without_held_out_rows_measures_on_its_training_rows():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    rows[:, 1] = rows[:, 1] > 0
    explanation = LogicGateClassifier(max_steps=300, random_state=0).fit(rows, rows[:, 1]).model_.to_circuit().explain()
    assert "shuffled" in explanation.unit
    assert explanation.dependence().argmax(1).tolist() == [1, 1]


def test_large_circuits_refuse_rules_and_drawings():
    explanation = random_circuit(0, [500, 20_000], 2).explain()
    for attempt in (explanation.rules, explanation.plot_circuit):
        with pytest.raises(ValueError, match="up to"):
            attempt()
