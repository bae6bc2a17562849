"""Logs what the gates of each layer have become."""

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger, WandbLogger

from ..circuit import gates
from ..nn import gate_layers


class LogGates(Callback):
    """After each validation and at the end, logs for every layer i:

    - `gates_i/AND` and so on: the share of its gates whose most probable function that is;
    - `entropy/layer_i`: the mean entropy of a gate's probabilities, in bits from 0 to 4;
    - `beta/layer_i`: the noise scale, under the gumbel sampler.

    W&B and TensorBoard also get the shares as a chart, `gate_distribution`.
    """

    def __init__(self) -> None:
        self._logged_step = -1

    @torch.no_grad()
    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        layers = gate_layers(pl_module, learning=True)
        if trainer.sanity_checking or not (trainer.is_global_zero and trainer.loggers and layers):
            return
        self._logged_step = trainer.global_step
        counts = np.stack([layer.chosen_gates().bincount(minlength=16).cpu().numpy() for layer in layers])
        values: dict[str, float] = {}
        for index, (layer, row) in enumerate(zip(layers, counts, strict=True)):
            values |= {
                f"gates_{index}/{name}": float(count / row.sum()) for name, count in zip(gates.NAMES, row, strict=True)
            }
            values[f"entropy/layer_{index}"] = float(
                torch.special.entr(layer.probabilities()).sum(1).mean() / np.log(2)
            )
            if layer.sampler == "gumbel":
                values[f"beta/layer_{index}"] = layer.noise_scale().item()
        step = max(trainer.global_step - 1, 0)  # as Lightning numbers the validation metrics
        for logger in trainer.loggers:
            logger.log_metrics(values, step)
            if isinstance(logger, WandbLogger | TensorBoardLogger):
                from ..explain.figures import gate_distribution

                if isinstance(logger, WandbLogger):
                    logger.log_image("gate_distribution", [gate_distribution(counts)], step)
                else:
                    logger.experiment.add_figure("gate_distribution", gate_distribution(counts), step)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._logged_step != trainer.global_step:
            self.on_validation_end(trainer, pl_module)
