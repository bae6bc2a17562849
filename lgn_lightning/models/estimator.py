"""The scikit-learn estimator: the table path of `lgn fit`, behind `fit` and `predict`."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from lightning.pytorch import Trainer
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from ..callbacks import Budget, Discretise
from ..data import TableDataModule
from ..readers.frames import to_arrow
from .classifier import GRADIENT_SETTINGS, REFIT_SETTINGS, LogicClassifier, default_method
from .trainer import on_best_device, quiet_lightning, trainer_defaults, under_any_scheduler, with_length

_MODEL = ("method", "tau", *GRADIENT_SETTINGS, *REFIT_SETTINGS)


class LogicGateClassifier(ClassifierMixin, BaseEstimator):
    """A logic gate network for arrays and data frames, with missing values and categories as they are.

    Args:
        depth, width, tau, tnorm, sampler, init, lr, wiring, parametrisation, nodes, fan_in: As in `LogicClassifier`,
            whose defaults hold for those left out.
        method: By default "refit", unless one of those arguments is for "gradient" training.
        max_steps: The most sweeps, or the gradient steps. By default, from the number of rows.
        batch_size, bins, binning, categorical: As in `TableDataModule`.
        validation_fraction: Rows that only pick the best weights. By default refitting borrows some and gives them
            back, and gradient training takes a tenth, if that is enough for the choice to be better than chance.
        class_weight: "balanced", or a weight for each label.
        random_state: Seeds the wiring, the order of the rows and the noise.
        keep: Columns of a data frame to learn from, though they look like ids. An array's all are.
        max_flash, max_instructions, max_luts, input_type: As in `callbacks.Budget`.

    Attributes:
        classes_: The sorted labels.
        model_: The fitted `LogicClassifier`, to save, export or explain.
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

    def fit(self, X: Any, y: Any) -> Self:
        table = self._table(X, reset=True)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = column_or_1d(y, warn=True)
        check_consistent_length(table, y)
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        self._columns = table.column_names
        target = "label"
        while target in self._columns:
            target += "_"
        data_options = {name: getattr(self, name) for name in ("batch_size", "bins", "binning", "categorical")}
        given = {name: value for name, value in self.get_params().items() if name in _MODEL and value is not None}
        refits = given.setdefault("method", default_method(given)) == "refit"
        if refits:
            data_options["binning"] = self.binning or "mixed"
        numbers = [field.name for field in table.schema if pa.types.is_primitive(field.type)]
        data = TableDataModule(
            table.append_column(target, [indices]),
            target,
            val_fraction=(self.validation_fraction or 0) if refits else self.validation_fraction,
            test_fraction=0,
            task="classification",
            keep=self.keep if hasattr(self, "feature_names_in_") else numbers,
            **data_options,
        )
        weights = self.class_weight
        if isinstance(weights, dict):
            weights = [float(weights.get(label, 1)) for label in self.classes_.tolist()]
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
            settings = with_length(under_any_scheduler(settings), data, refits)
            trainer = Trainer(
                **settings, callbacks=callbacks, logger=False, enable_checkpointing=False, enable_progress_bar=False
            )
            trainer.fit(LogicClassifier(class_weights=weights, **given), data)
        self.model_ = exporter.model
        self.model_.rename_classes(self.classes_.tolist())
        return self

    def predict(self, X: Any) -> np.ndarray:
        winners = self._run(X)[1]
        return self.classes_[winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of votes / tau, calibrated if there were validation rows."""
        votes = self._run(X)[0]
        return self.model_.to_circuit().probabilities(votes)

    def _run(self, X: Any) -> tuple[Any, Any]:
        check_is_fitted(self)
        circuit = self.model_.to_circuit()
        return circuit.run(circuit.encoding.prepare(self._table(X, reset=False)))
