"""What our DataModules share: a description of the data, its splits, and their batches."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from ..circuit import Label, Target
from ..circuit.head import TASKS, Kind
from ..common.checks import one_of, positive_number, whole_number
from ..common.text import counted
from ..nn import Encoder
from . import splitting
from .batches import EvaluationBatches, Split, TrainingBatches, Transform
from .raw_rows import RawArrays, RawRows
from .seen import FRESH, TRAINED, VALIDATED, SeenFile, SeenRows, chance_of_a_twin
from .teacher import Lessons, Teacher

_EVALUATION_BYTES = 2**23
_FEWEST_ROWS_TO_VALIDATE = 4000


class Loaded(NamedTuple):
    """`files` holds all the rows of "train", and of any "validation" and "test" that come apart from it."""

    encoder: Encoder
    classes: list[Label]
    files: dict[str, Split]
    kind: Kind = "classes"


class _Divided(NamedTuple):
    splits: dict[str, Split]
    seen: SeenRows
    notes: list[str]


class LogicDataModule(LightningDataModule, ABC):
    """Serves batches of bytes, their labels, and any weights. It reads its data when that is first needed.

    Args:
        batch_size: Per process.
        val_fraction: The share of the training data that validates, unless the data has a validation split. None
            means a tenth, or nothing if there are fewer than 4,000 rows.
        test_fraction: The share of the data that is held out for testing, unless it has a test split.
        split_seed: Chooses those rows. It is apart from the run's seed, so that runs are scored on the same rows.
        name: What the model card calls the data.
        credit: Its authors and terms, for the card.
        task: "classification", or for tables and sensors, "regression" or "multilabel". By default the targets decide.
        score_trained_rows: Score separate test data whole, even where it repeats rows that trained. Some benchmarks
            are defined so.
        teacher: Another model, whose soft labels the training rows get.

    Attributes:
        notes: What there is to say about the data, once it is read.
        omissions: The same about rows that are left out.
        left_out: The same about columns that are not learned from, by name.
        wanted_kind: What the `task` or a model has asked the targets to be, for `load` to follow.
        served: While a model refits, the rows that it trains on, and how many all its processes take in one step.
    """

    served: tuple[Split, int] | None = None
    transform: Transform | None = None
    hub_id: str | None = None

    def __init__(
        self,
        batch_size: int = 128,
        val_fraction: float | None = 0.1,
        test_fraction: float = 0.2,
        split_seed: int = 0,
        name: str | None = None,
        credit: str | None = None,
        task: Literal["classification", "regression", "multilabel"] | None = None,
        score_trained_rows: bool = False,
        teacher: Teacher | None = None,
    ) -> None:
        super().__init__()
        self.batch_size = whole_number("batch_size", batch_size, most=2**20)
        for option, fraction in [("val_fraction", val_fraction or 0), ("test_fraction", test_fraction)]:
            if positive_number(option, fraction, or_zero=True) >= 1:
                raise ValueError(f"{option} must be less than 1; got {fraction}")
        self.val_fraction, self.test_fraction = val_fraction, test_fraction
        self.split_seed = whole_number("split_seed", split_seed, 0, 2**32)
        self.wanted_kind = None if task is None else TASKS[one_of("task", task, TASKS)]
        self.name, self.credit, self.task, self.score_trained_rows = name, credit, task, score_trained_rows
        self.teacher = teacher if teacher is None or isinstance(teacher, Teacher) else Teacher(teacher)
        self.notes: list[str] = []
        self.omissions: list[str] = []
        self.left_out: dict[str, str] = {}
        self._terms: tuple[Encoder | None, list[Label] | None] = (None, None)
        self._seen_before, self._scores_only = SeenRows(), False

    @abstractmethod
    def load(self, encoder: Encoder | None, classes: list[Label] | None) -> Loaded:
        """Reads the data, in these terms if there are any."""

    def setup(self, stage: str = "fit") -> None:
        # Under a Trainer, a trained model has yet to say how it reads.
        if self.trainer is None:
            self._divided  # noqa: B018

    def read_as(
        self,
        encoder: Encoder | None,
        classes: list[Label] | None,
        seen: SeenRows,
        scores_only: bool = False,
        kind: Kind | None = None,
    ) -> None:
        """Serves a model that has its encoder or its classes already, and that has `seen` some rows.

        None of those is held out. With `scores_only`, all the others are.
        """
        if kind and self.task and TASKS[self.task] != kind:
            raise ValueError(f"the model predicts {kind}, and the data's task is {self.task}")
        self.wanted_kind = kind or self.wanted_kind
        if "_loaded" in vars(self):
            same_encoding = encoder is None or encoder.encoding == self.encoder.encoding
            if not (same_encoding and classes in (None, self.classes) and kind in (None, self.kind)):
                del self._loaded
            elif "_divided" in vars(self) and seen is self.seen:
                return
        elif (encoder, classes) == self._terms == (None, None) and not seen.files:
            return
        for name in ("_divided", "_lessons"):
            vars(self).pop(name, None)
        self._terms, self._seen_before = (encoder, classes), seen
        self._scores_only = scores_only and bool(seen.files)

    @cached_property
    def _loaded(self) -> Loaded:
        self.notes, self.omissions, self.left_out = [], [], {}
        loaded = self.load(*self._terms)
        if self.wanted_kind not in (None, loaded.kind):
            raise ValueError(f"this data has {loaded.kind} to predict, not {self.wanted_kind}")
        return loaded

    @property
    def encoder(self) -> Encoder:
        """The module that turns a batch into bits."""
        return self._loaded.encoder

    @property
    def classes(self) -> list[Label]:
        """Or the names of the labels or numbers."""
        return self._loaded.classes

    @property
    def kind(self) -> Kind:
        return self._loaded.kind

    @property
    def files(self) -> dict[str, Split]:
        """As in `Loaded`."""
        return self._loaded.files

    @property
    def splits(self) -> dict[str, Split]:
        """Those of "train", "validation" and "test" that have rows."""
        return self._divided.splits

    @property
    def seen(self) -> SeenRows:
        """What a model has seen once it has trained on this data."""
        return self._divided.seen

    @property
    def split_notes(self) -> list[str]:
        """Which rows were not held out, and why."""
        return self._divided.notes

    def partition(
        self, labels: np.ndarray, given: Any, standing: np.ndarray | None = None, groups: np.ndarray | None = None
    ) -> splitting.Positions:
        """The positions of "train", and of the splits that are not among those `given`."""
        by_size = 0.1 * (len(labels) >= _FEWEST_ROWS_TO_VALIDATE)
        fractions = {
            "test": self.test_fraction,
            "validation": by_size if self.val_fraction is None else self.val_fraction,
        }
        wanted = {name: fraction for name, fraction in fractions.items() if fraction and name not in given}
        if self.teacher and "test" in wanted:
            raise ValueError(
                "the teacher may have learned from any row of this data, so none of them can test its pupil. "
                "Give separate test data, or set test_fraction to 0."
            )
        return splitting.for_training(labels, wanted, self.split_seed, standing, groups)

    @cached_property
    def _divided(self) -> _Divided:
        main, seen, notes = self.files["train"], self._seen_before, []
        hashes, twin_chance = main.hashes(), chance_of_a_twin(main.bytes())
        standing = splitting.most_by_group(seen.standing_of(hashes), main.groups)
        if self._scores_only:
            parts = splitting.for_scoring(standing)
        else:
            # The encoder was fitted on this draw's training rows, so from here on rows may only join those.
            drawn = self.partition(main.labels.numpy(), self.files, standing, main.groups)
            if "test" in drawn and (apart := self.files.get("validation")) and not self.score_trained_rows:
                # A row that may choose the weights cannot test them.
                choosers = SeenFile(apart.hashes(), np.full(len(apart), VALIDATED, np.int8), twin_chance)
                chooses = splitting.most_by_group(choosers.standing_of(hashes), main.groups) > FRESH
                if main.groups is not None and apart.groups is not None:
                    chooses |= np.isin(main.groups, apart.groups)
                if len(shared := drawn["test"][chooses[drawn["test"]]]):
                    notes.append(f"Not held out: {counted(len(shared), 'row')} that the validation data overlaps.")
                    drawn = {"train": np.union1d(drawn["train"], shared), "test": np.setdiff1d(drawn["test"], shared)}
            parts = splitting.without_copies(drawn, hashes[0], twin_chance, main.groups)
            if main.groups is not None and (empty := [name for name, part in drawn.items() if not len(part)]):
                notes.append(f"No {' or '.join(empty)} rows: there are too few groups to hold one out.")
            if moved := len(parts["train"]) - len(drawn["train"]):
                notes.append(f"Not held out: {counted(moved, 'row')} with a copy among the training rows.")
            standing[parts["train"]] = TRAINED
            standing[parts.get("validation", [])] = VALIDATED
            seen = seen.with_file(SeenFile(hashes, standing, twin_chance))
        splits = {name: main.subset(positions) for name, positions in parts.items()}
        earlier = [(main.groups, standing)]
        for name, most in [("validation", VALIDATED), ("test", FRESH)]:
            if file := self.files.get(name):
                hashes = file.hashes()
                standing = seen.standing_of(hashes)
                is_seen = standing > most
                known = [groups[own > most] for groups, own in earlier if groups is not None]
                has_seen_group = ~is_seen & (
                    file.groups is not None and np.isin(file.groups, np.concatenate([file.groups[:0], *known]))
                )
                refused = {"that the model has seen": is_seen, "of groups that it has seen": has_seen_group}
                for why, rows in refused.items():
                    if rows.any() and not self.score_trained_rows:
                        notes.append(f"Not scored: {counted(int(rows.sum()), f'{name} row')} {why}.")
                splits[name] = file.subset(np.flatnonzero(~(is_seen | has_seen_group) | self.score_trained_rows))
                earlier.append((file.groups, standing.clip(VALIDATED)))
                if name == "validation" and not self._scores_only:
                    seen = seen.with_file(SeenFile(hashes, standing.clip(VALIDATED), twin_chance))
        return _Divided({name: split for name, split in splits.items() if len(split)}, seen, notes)

    def training_labels(self) -> torch.Tensor:
        train = self.splits["train"]
        return train.labels[train.indices]

    def class_counts(self) -> torch.Tensor:
        """Of the training rows, by their weights if they have any."""
        train = self.splits["train"]
        weights = None if train.weights is None else train.weights[train.indices]
        return self.training_labels().bincount(weights, len(self.classes))

    def recipe(self) -> dict[str, Any]:
        """The settings for the model card. They never include a path, or the name of a column that is not read."""
        names = ["batch_size", "val_fraction", "test_fraction", "split_seed"]
        names += [name for name in ("task", "score_trained_rows") if getattr(self, name)]
        taught = {"teacher": self.teacher.recipe()} if self.teacher else {}
        return {name: getattr(self, name) for name in names} | taught | self.encoder_settings()

    def encoder_settings(self) -> dict[str, Any]:
        """Those of the `recipe` that shape the encoder."""
        return {}

    def _placement(self) -> tuple[torch.device, int, int]:
        if self.trainer is None:
            return torch.device("cpu"), 0, 1
        return self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size

    def teardown(self, stage: str) -> None:
        self.served = None

    def train_dataloader(self) -> TrainingBatches:
        if self.served:
            return self.sweep_batches(*self.served)
        return self._shuffled(self.splits["train"].on(self._placement()[0]), self.batch_size)

    def sweep_batches(self, split: Split, size: int) -> TrainingBatches:
        """This process's share of batches of that size."""
        return replace(self._shuffled(split, -(-size // self._placement()[2])), most_per_chunk=1)

    def own_sweep_batches(self, split: Split, size: int) -> TrainingBatches:
        """The same for a process that works alone."""
        seed = torch.initial_seed()
        return TrainingBatches(split, size, seed, self.transform, most_per_chunk=1, teaching=self._lessons)

    @property
    def makes_new_rows(self) -> bool:
        return self.transform is not None or bool(self.teacher and self.teacher.synthetic)

    def raw_rows(self) -> RawRows:
        """Those of the training file, for a teacher."""
        return RawArrays(self.encoder.encoding)

    @cached_property
    def _lessons(self) -> Lessons | None:
        if self.teacher is None:
            return None
        target = Target(self.classes, self.kind)
        return Lessons(self.teacher, target, self.files["train"], self.raw_rows(), self.transform is not None)

    def _shuffled(self, split: Split, batch_size: int) -> TrainingBatches:
        _, rank, processes = self._placement()
        seed = torch.initial_seed()
        if self.trainer and processes > 1:
            # Processes that nobody seeded must still shuffle alike, or their shares would overlap.
            seed = self.trainer.strategy.broadcast(seed)
        return TrainingBatches(split, batch_size, seed, self.transform, rank, processes, teaching=self._lessons)

    def batches(self, name: str, rank: int = 0, processes: int = 1) -> Any:
        """A split in order, or no batches if there is no such split."""
        if name not in self.splits:
            return []
        split = self.splits[name]
        size = min(max(_EVALUATION_BYTES // split.rows[0].nbytes // 512, 1), 8) * 512
        return EvaluationBatches(split, size, rank, processes)

    def val_dataloader(self) -> Any:
        return self.batches("validation", *self._placement()[1:])

    def test_dataloader(self) -> Any:
        return self.batches("test", *self._placement()[1:])

    def split_check(self) -> int:
        """Equal for equal labels, split alike."""
        train = self.splits["train"]
        weights = b"" if train.weights is None else train.weights.numpy().tobytes()
        return zlib.crc32(train.labels.numpy()[train.indices].tobytes() + train.indices.tobytes() + weights)

    def state_dict(self) -> dict[str, Any]:
        contents = sorted(zlib.crc32(file.hashes[0].data) for file in self.seen.files)
        return {"training_rows": self.split_check(), "contents": contents, "encoder": repr(self.encoder_settings())}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not self.trainer or self.trainer.state.fn != "fit":
            return
        now = self.state_dict()
        differing = {name for name, value in state_dict.items() if now[name] != value}
        if "encoder" in differing:
            raise ValueError(
                f"the checkpoint has other layers or encoder settings: {state_dict['encoder']}, not {now['encoder']}"
            )
        # Other splits would validate and test on rows that the checkpoint has trained on.
        if differing:
            raise ValueError(
                "the checkpoint was trained on other rows; use its data, val_fraction, test_fraction and split_seed"
            )
