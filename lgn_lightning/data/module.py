"""What our DataModules share: splits, batches, and the hand-over of the encoder to the model."""

import zlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from ..checks import positive_number, whole_number
from ..circuit import Label
from ..nn import Encoder
from .batches import EvaluationBatches, Split, TrainingBatches, Transform
from .labels import stratified

_EVALUATION_BYTES = 2**23


class LogicDataModule(LightningDataModule, ABC):
    """Serves batches of (bytes, class index). A model that already has an encoder and classes keeps them.

    Args:
        batch_size: Per process.
        val_fraction: The share of the training data that validates, unless the data has a validation split.
        test_fraction: The share of the data that is held out for testing, unless it has a test split.
        split_seed: Chooses those rows. It is apart from the run's seed, so that runs are scored on the same rows.
        name: What the model card calls the data.
        credit: Its authors and terms, for the card.

    Attributes:
        encoder: After `setup`, the module that turns a batch into bits.
        classes: After `setup`, the class labels.
        splits: After `setup`, "train", and those of "validation" and "test" that have rows.
        notes: What `setup` has to say about the data.
    """

    encoder: Encoder
    classes: list[Label]
    transform: Transform | None = None
    hub_id: str | None = None

    def __init__(
        self,
        batch_size: int = 128,
        val_fraction: float = 0.1,
        test_fraction: float = 0.2,
        split_seed: int = 0,
        name: str | None = None,
        credit: str | None = None,
    ) -> None:
        super().__init__()
        self.batch_size = whole_number("batch_size", batch_size, most=2**20)
        for option, fraction in [("val_fraction", val_fraction), ("test_fraction", test_fraction)]:
            if positive_number(option, fraction, or_zero=True) >= 1:
                raise ValueError(f"{option} must be less than 1; got {fraction}")
        self.val_fraction, self.test_fraction = val_fraction, test_fraction
        self.split_seed = whole_number("split_seed", split_seed, 0, 2**32)
        self.name, self.credit = name, credit
        self.splits: dict[str, Split] = {}
        self.notes: list[str] = []

    @abstractmethod
    def load(self, encoder: Encoder | None, classes: list[Label] | None) -> dict[str, Split]:
        """Reads the data and sets `encoder` and `classes`, to those given if there are any."""

    def setup(self, stage: str = "fit", model: Any = None) -> None:
        model = model or (self.trainer and self.trainer.lightning_module)
        encoder, classes = getattr(model, "expects", (None, None))
        same_encoding = encoder is None or (self.splits and encoder.encoding == self.encoder.encoding)
        if not (self.splits and same_encoding and classes in (None, self.classes)):
            self.notes = []
            self.splits = {name: split for name, split in self.load(encoder, classes).items() if len(split)}

    def partition(self, labels: np.ndarray, given: Any) -> dict[str, np.ndarray]:
        """The positions of "train", and of the splits that are not among those `given`."""
        generator = np.random.default_rng(self.split_seed)
        parts = {"train": np.arange(len(labels))}
        for name, fraction in [("test", self.test_fraction), ("validation", self.val_fraction)]:
            if name not in given and fraction:
                kept, held = stratified(labels[parts["train"]], fraction, generator)
                parts |= {"train": parts["train"][kept], name: parts["train"][held]}
        return parts

    def complete(self, splits: dict[str, Split]) -> dict[str, Split]:
        """Cuts the missing splits out of "train"."""
        train = splits["train"]
        return splits | {
            name: train.subset(part) for name, part in self.partition(train.labels.numpy(), splits).items()
        }

    def class_counts(self) -> torch.Tensor:
        train = self.splits["train"]
        return train.labels[train.indices].bincount(minlength=len(self.classes))

    def recipe(self) -> dict[str, Any]:
        """The settings for the model card. They never include a path."""
        return {name: getattr(self, name) for name in ("batch_size", "val_fraction", "test_fraction", "split_seed")}

    def _placement(self) -> tuple[torch.device, int, int]:
        if self.trainer is None:
            return torch.device("cpu"), 0, 1
        return self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size

    def train_dataloader(self) -> TrainingBatches:
        device, rank, processes = self._placement()
        seed = torch.initial_seed()
        if self.trainer and processes > 1:
            # Processes that nobody seeded must still shuffle alike, or their shares would overlap.
            seed = self.trainer.strategy.broadcast(seed)
        return TrainingBatches(self.splits["train"].on(device), self.batch_size, seed, self.transform, rank, processes)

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

    def state_dict(self) -> dict[str, Any]:
        train = self.splits["train"]
        return {"training_rows": zlib.crc32(train.labels.numpy()[train.indices].tobytes() + train.indices.tobytes())}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Other splits would validate and test on rows that the checkpoint has trained on.
        if self.trainer and self.trainer.state.fn == "fit" and state_dict != self.state_dict():
            raise ValueError(
                "the checkpoint was trained on other rows; use its data, val_fraction, test_fraction and split_seed"
            )
