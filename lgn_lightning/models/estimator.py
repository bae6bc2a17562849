"""The scikit-learn estimators: the table path of `lgn fit`, behind `fit` and `predict`."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from lightning.pytorch import Trainer
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from ..callbacks import Budget, Discretise
from ..data import TableDataModule
from ..data.roles import looks_like_id
from ..readers.frames import plain_name, to_arrow
from .network import GRADIENT_SETTINGS, REFIT_SETTINGS, LogicClassifier, LogicNetwork, LogicRegressor, default_method
from .trainer import (
    on_best_device,
    quiet_lightning,
    trainer_defaults,
    under_any_scheduler,
    with_length,
    without_profiling,
)

_MODEL = ("method", "tau", *GRADIENT_SETTINGS, *REFIT_SETTINGS)
_FEW_ROWS = 200


class _LogicGateEstimator(BaseEstimator):
    """A logic gate network for arrays and data frames, with missing values and categories as they are.

    Args:
        depth, width, tau, tnorm, sampler, init, lr, wiring, parametrisation, nodes, fan_in: As in `LogicClassifier`,
            whose defaults hold for those left out.
        method: By default "refit", unless one of those arguments is for "gradient" training.
        max_steps: The most sweeps, or the gradient steps. By default, from the number of rows.
        batch_size, bins, binning, categorical: As in `TableDataModule`.
        validation_fraction: Rows that only pick the best weights. By default refitting borrows some and gives them
            back, and gradient training takes a tenth, if that is enough for the choice to be better than chance.
        class_weight: For one class a row, "balanced" or a weight for each label.
        random_state: Seeds the wiring, the order of the rows and the noise.
        keep: Columns of a data frame to learn from, though they look like ids. An array's all are.
        max_flash, max_instructions, max_luts, input_type: As in `callbacks.Budget`.

    Attributes:
        model_: The fitted `LogicClassifier` or `LogicRegressor`, to save, export or explain.
    """

    def __init__(
        self,
        depth: int | None = None,
        width: int | None = None,
        tau: float | None = None,
        tnorm: str | None = None,
        sampler: str | None = None,
        init: str | None = None,
        lr: float | None = None,
        max_steps: int | None = None,
        batch_size: int = 128,
        bins: int | None = None,
        binning: str | None = None,
        categorical: list[str] | None = None,
        validation_fraction: float | None = None,
        class_weight: Any = None,
        random_state: Any = None,
        wiring: str | None = None,
        parametrisation: str | None = None,
        keep: list[str] | None = None,
        method: str | None = None,
        nodes: int | None = None,
        fan_in: int | None = None,
        max_flash: int | None = None,
        max_instructions: int | None = None,
        max_luts: int | None = None,
        input_type: str | None = None,
    ) -> None:
        self.max_flash, self.max_instructions, self.max_luts = max_flash, max_instructions, max_luts
        self.input_type = input_type
        self.method, self.nodes, self.fan_in = method, nodes, fan_in
        self.depth, self.width, self.tau = depth, width, tau
        self.tnorm, self.sampler, self.init, self.lr = tnorm, sampler, init, lr
        self.wiring, self.parametrisation, self.keep = wiring, parametrisation, keep
        self.max_steps, self.batch_size = max_steps, batch_size
        self.bins, self.binning, self.categorical = bins, binning, categorical
        self.validation_fraction, self.class_weight, self.random_state = validation_fraction, class_weight, random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _table(self, X: Any, reset: bool) -> pa.Table:
        if not isinstance(X, pd.DataFrame):
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, reset=reset, skip_check_array=True)
        table = to_arrow(X)
        return table if reset else table.rename_columns(self._columns)

    def _checked(self, X: Any, y: Any) -> tuple[pa.Table, np.ndarray]:
        table = self._table(X, reset=True)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = check_array(y, ensure_2d=False, dtype=None, ensure_min_samples=2, input_name="y", estimator=self)
        check_consistent_length(table, y)
        self._columns = table.column_names
        return table, y

    def _data(
        self, table: pa.Table, targets: np.ndarray, sample_weight: Any, task: Any, refits: bool
    ) -> TableDataModule:
        numbers = [field.name for field in table.schema if pa.types.is_primitive(field.type)]
        keep = self.keep or [] if hasattr(self, "feature_names_in_") else numbers
        mark, taken = "", set(map(plain_name, self._columns))
        while taken & {*(names := [f"target{index}{mark}" for index in range(targets.shape[1])]), f"weight{mark}"}:
            mark += "'"
        for name, values in zip(names, targets.T, strict=True):
            table = table.append_column(name, [values])
        weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != (len(table),) or not (np.isfinite(weights).all() and weights.min() >= 0 < weights.max()):
            raise ValueError("sample_weight is one finite weight for each row: none below zero, and not all zero")
        options: dict[str, Any] = {
            name: getattr(self, name) for name in ("batch_size", "bins", "binning", "categorical")
        }
        options["binning"] = self.binning or ("mixed" if refits else None)
        if weights.sum() <= _FEW_ROWS and not (weights % 1).any():
            keep = [*keep, *_measures(table.drop_columns(names))]
            table = _in_own_order(table.take(np.arange(len(table)).repeat(weights.astype(int))))
        elif sample_weight is not None:
            table, options["weight"] = table.append_column(f"weight{mark}", [weights]), f"weight{mark}"
        return TableDataModule(
            table,
            names,
            val_fraction=(self.validation_fraction or 0) if refits else self.validation_fraction,
            test_fraction=0,
            task=task,
            keep=keep,
            **options,
        )

    def _fit(
        self,
        kind: type[LogicNetwork],
        task: str,
        table: pa.Table,
        targets: np.ndarray,
        sample_weight: Any,
        class_weights: Any,
    ) -> None:
        given = {name: value for name, value in self.get_params().items() if name in _MODEL and value is not None}
        refits = given.setdefault("method", default_method(given)) == "refit"
        data = self._data(table, targets, sample_weight, task, refits)
        exporter, chip = Discretise(), (self.max_flash, self.max_instructions, self.max_luts, self.input_type)
        callbacks: list[Any] = [exporter, Budget(*chip)] if any(one is not None for one in chip) else [exporter]
        settings = on_best_device({**trainer_defaults(), "max_steps": self.max_steps or -1}, refits)
        gpus = [0] * (settings["accelerator"] == "cuda")
        with torch.random.fork_rng(gpus), quiet_lightning():
            seed = check_random_state(self.random_state).randint(2**31)
            for generator in (torch.default_generator, *(torch.cuda.default_generators[index] for index in gpus)):
                generator.manual_seed(seed)
            data.setup()
            for name, why in data.left_out.items():
                if "keep" in why:
                    warnings.warn(
                        f"column {name!r} is left out: {why.partition(';')[0]}; `keep` keeps it", stacklevel=2
                    )
            settings = with_length(under_any_scheduler(without_profiling(settings)), data, refits)
            trainer = Trainer(
                **settings, callbacks=callbacks, logger=False, enable_checkpointing=False, enable_progress_bar=False
            )
            trainer.fit(
                kind(class_weights=class_weights(data) if callable(class_weights) else class_weights, **given), data
            )
        self.model_ = exporter.model

    def _run(self, X: Any) -> tuple[Any, Any]:
        check_is_fitted(self)
        circuit = self.model_.to_circuit()
        return circuit.run(circuit.encoding.prepare(self._table(X, reset=False)))


def _measures(table: pa.Table) -> list[str]:
    """The columns of numbers that are no ids. It is the given order that tells a sorted measure from one."""
    numbers = (one.name for one in table.schema if pa.types.is_integer(one.type) or pa.types.is_floating(one.type))
    return [name for name in numbers if not looks_like_id(name, table[name].to_numpy().astype(float), len(table))]


def _in_own_order(table: pa.Table) -> pa.Table:
    """On few rows, one row's luck shows. So there the model depends on nothing but the rows themselves."""
    return table.take(
        pd.util.hash_pandas_object(table.to_pandas().astype(str), index=False).to_numpy().argsort(kind="stable")
    )


def _target_names(y: Any, count: int) -> list[str]:
    given = [str(name) for name in getattr(y, "columns", [getattr(y, "name", None)]) if name is not None]
    return given if len(set(given)) == len(given) == count else [f"target{index}" for index in range(count)]


class LogicGateClassifier(ClassifierMixin, _LogicGateEstimator):
    """Predicts a class. With several columns of 0 and 1 for `y`, it predicts each of those labels.

    Attributes:
        classes_: The sorted labels, or the numbers of those columns.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table, labels = self._checked(X, y)
        check_classification_targets(labels)
        if is_multilabel(labels):
            self.classes_, self._label_type = np.arange(labels.shape[1]), labels.dtype
            self._fit(
                LogicClassifier,
                "multilabel",
                table,
                labels.astype(float),
                sample_weight,
                class_weights=self.class_weight,
            )
            self.model_.rename_classes(_target_names(y, len(self.classes_)))
            return self
        labels = column_or_1d(labels, warn=True)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        weights = self.class_weight
        if isinstance(weights, dict):
            by_index = [float(weights.get(label, 1)) for label in self.classes_.tolist()]
            weights = lambda data: [by_index[index] for index in data.classes]  # noqa: E731
        self._fit(LogicClassifier, "classification", table, indices[:, None], sample_weight, class_weights=weights)
        # A class whose rows all weigh nothing is never predicted.
        self._learned = np.array(self.model_.classes)
        self.model_.rename_classes(self.classes_[self._learned].tolist())
        return self

    def predict(self, X: Any) -> np.ndarray:
        votes, winners = self._run(X)
        if self.model_.task.kind == "labels":
            return (votes > 0).astype(self._label_type)
        return self.classes_[self._learned][winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of votes / tau, calibrated if there were validation rows. For several labels, that of each."""
        votes = self._run(X)[0]
        chances = self.model_.to_circuit().probabilities(votes)
        if chances.shape[1] == len(self.classes_):
            return chances
        every = np.zeros((len(chances), len(self.classes_)))
        every[:, self._learned] = chances
        return every


class LogicGateRegressor(RegressorMixin, _LogicGateEstimator):
    """Predicts a number, or one for each column of `y`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table, values = self._checked(X, y)
        targets = check_array(values.reshape(len(values), -1), dtype=np.float64, input_name="y")
        self._fit(LogicRegressor, "regression", table, targets, sample_weight, class_weights=self.class_weight)
        self._shape = values.shape[1:]
        self.model_.rename_classes(_target_names(y, targets.shape[1]))
        return self

    def predict(self, X: Any) -> np.ndarray:
        votes = self._run(X)[0]
        return self.model_.to_circuit().head.scores(votes).reshape(len(votes), *self._shape)
