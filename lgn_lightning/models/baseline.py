"""The papers' multilayer perceptrons, on the same encoders, data and metrics as the logic networks."""

from itertools import pairwise

from torch import Tensor, nn

from ..common.checks import whole_number
from ..data import LogicDataModule
from .supervised import Schedule, Supervised
from .tasks import ClassWeights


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
        super().__init__({name: value for name, value in locals().items() if name not in ("self", "__class__")})
        self._hidden = [whole_number("width", width)] * whole_number("depth", depth, most=1024)

    def build(self, data: LogicDataModule) -> None:
        self.check_kind(data.kind)
        encoder, classes = data.encoder, data.classes
        layers: list[nn.Module] = [encoder, _AsFloat()]
        for inputs, outputs in pairwise([encoder.out_features, *self._hidden]):
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        self.adopt(nn.Sequential(*layers, nn.Linear(self._hidden[-1], len(classes))), classes)


class _AsFloat(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.float()
