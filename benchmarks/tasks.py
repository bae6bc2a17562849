"""Regression, several labels and a sensor's streams by default, beside LightGBM, and on a chip beside emlearn."""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.metrics import f1_score, r2_score
from sklearn.multioutput import MultiOutputClassifier

from lgn_lightning import Circuit, LogicGateClassifier, LogicGateRegressor, cli, load_circuit
from lgn_lightning.circuit import Stage
from lgn_lightning.circuit.features import measure
from lgn_lightning.export import cross_tools
from lgn_lightning.readers.recordings import encode_stream

from .chips import forest
from .measure import announce, markdown, seconds_per_call

SEEDS, _MOODS = range(5), 6


def _beside(ours: Any, peer: Any, score: Any, train: tuple[Any, Any], test: tuple[Any, Any]) -> list[str]:
    seeded = [clone(ours).set_params(random_state=seed) for seed in SEEDS]
    scores = [np.mean([score(test[1], one.fit(*train).predict(test[0])) for one in own]) for own in (seeded, [peer])]
    seconds = seconds_per_call({"ours": partial(seeded[0].fit, *train), "peer": partial(peer.fit, *train)}, 5, 0)
    return [*(f"{value:.3f}" for value in scores), *(f"{value:.2f}" for value in seconds.values())]


def tables(folder: Path) -> Iterator[list[str]]:
    for name in ("california", "concrete", "emotions"):
        parts = [pd.read_parquet(folder / "tables" / name / f"{split}.parquet") for split in ("train", "test")]
        both = pd.concat(parts, ignore_index=True)
        both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
        targets: Any = "target" if "target" in both else both.columns[-_MOODS:]
        train, test = (
            (own.drop(columns=targets), own[targets]) for own in (both[: len(parts[0])], both[len(parts[0]) :])
        )
        if name == "emotions":
            peer, score = MultiOutputClassifier(LGBMClassifier(verbose=-1)), partial(f1_score, average="micro")
            yield [f"{name}, micro F1", *_beside(LogicGateClassifier(), peer, score, train, test)]
        else:
            yield [f"{name}, R²", *_beside(LogicGateRegressor(), LGBMRegressor(verbose=-1), r2_score, train, test)]


def _features(encoding: Any, path: Path) -> pd.DataFrame:
    _, stream, windows = encode_stream(encoding, path)
    values = measure(encoding.bank, windows.view(encoding.window), windows.starts)
    return pd.DataFrame(values).add_prefix("x").assign(target=stream.table["activity"].take(windows.starts).to_pylist())


def _only_features(encoding: Any) -> dict[str, int]:
    """The costs of computing them all, with the few tables that it takes to read one bit of each."""
    bits = np.unique(encoding.tests[:, 0], return_index=True)[1]
    wires = np.resize(bits, (6, -(-len(bits) // 6)))
    parity = sum((cell.bit_count() & 1) << cell for cell in range(64))
    circuit = Circuit([Stage(encoding.bits, np.full(wires.shape[1], parity, np.uint64), wires)], 1, encoding)
    return cross_tools.measure_on_cortex(circuit, form="loop")


def activity(folder: Path) -> Iterator[list[str]]:
    """The peers get our features."""
    test_path = folder / "activity" / "test.parquet"
    for recipe in ("activity", "activity-chip"):
        with tempfile.TemporaryDirectory() as out:
            cli.main(["fit", "--config", recipe, "--data.path", str(test_path.parent), "--out", out])
            circuit = load_circuit(Path(out, "model"))
        test, found = _features(circuit.encoding, test_path), cross_tools.measure_on_cortex(circuit)
        accuracy = (circuit.predict(pd.read_parquet(test_path)) == test.target).mean()
        yield [f"`{recipe}`", f"{100 * accuracy:.1f}", f"{found['flash']:,}", f"{found['instructions']:,}"]
    train, features = _features(circuit.encoding, test_path.with_stem("train")), _only_features(circuit.encoding)
    peer = LGBMClassifier(verbose=-1).fit(train.drop(columns="target"), train.target)
    yield ["LightGBM", f"{100 * peer.score(test.drop(columns='target'), test.target):.1f}", "", ""]
    for trees in (10, 40):
        accuracy, flash, instructions = forest(train, test, trees)
        costs = flash + features["flash"], instructions + features["instructions"]
        yield [f"emlearn, {trees} trees", f"{100 * accuracy:.1f}", *map("{:,}".format, costs)]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of benchmark data")
    parser.add_argument("--parts", nargs="+", choices=["tables", "activity"], default=["tables", "activity"])
    options = parser.parse_args()
    announce()
    if "tables" in options.parts:
        print(markdown(["Table", "Score", "LightGBM", "Fit, s", "LightGBM"], tables(options.data)), flush=True)
    if "activity" in options.parts:
        print(markdown(["Model", "Accuracy, %", "Flash, bytes", "Instructions"], list(activity(options.data))))


if __name__ == "__main__":
    main()
