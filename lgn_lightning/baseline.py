"""The papers' multilayer perceptrons, on the same encoders, data and metrics as the logic networks."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from .checks import whole_number
from .circuit import Label
from .nn import Encoder
from .supervised import ClassWeights, Schedule, Supervised


class MLPBaseline(Supervised):
    """A ReLU network. It has no circuit, so a fit leaves only its metrics.

    Args:
        depth: The number of hidden layers.
        width: The units in each.
        lr: Adam's learning rate.
        schedule: How it falls to zero.
        weight_decay: Decoupled, as in AdamW.
        class_weights: One per class in the loss, or "balanced".
    """

    def __init__(
        self,
        depth: int = 2,
        width: int = 32,
        lr: float = 0.001,
        schedule: Schedule = "cosine",
        weight_decay: float = 0.0,
        class_weights: ClassWeights = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self._check_optimiser_settings()
        self._hidden = [whole_number("width", width)] * whole_number("depth", depth, most=1024)

    def build(self, encoder: Encoder, classes: Sequence[Label], rows: int = 0) -> None:
        layers: list[nn.Module] = [encoder, _AsFloat()]
        for inputs, outputs in pairwise([encoder.out_features, *self._hidden]):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        self._adopt(nn.Sequential(*layers, nn.Linear(self._hidden[-1], len(classes))), classes)


class _AsFloat(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.float()
