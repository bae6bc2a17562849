"""Run by test_distributed.py: two gloo processes, neither of them seeded."""

import sys
from pathlib import Path

import torch
from lightning.pytorch import Callback, Trainer

from lgn_lightning import LogicClassifier
from lgn_lightning.callbacks import Discretise, PushToHub, Resumable
from lgn_lightning.data import DigitsDataModule

OUT = Path(sys.argv[1])


class Witness(Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        if trainer.global_step == 0:
            self.seen = {"batch": batch, "state": {name: value.clone() for name, value in module.state_dict().items()}}

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.seen.setdefault("gradients", [value.grad.clone() for value in module.parameters()])

    def on_validation_batch_end(self, trainer, module, *_):
        self.seen["counted"] = int(module.metric.bits.view(torch.float64)[0].sum())

    def on_train_end(self, trainer, module):
        self.seen |= {"accuracy": trainer.callback_metrics["val/accuracy"].item(), "last": module.state_dict()}
        torch.save(self.seen, OUT / f"rank{trainer.global_rank}.pt")


torch.seed()
callbacks = [
    Witness(),
    Discretise(OUT / "model"),
    PushToHub("owner/ddp"),
    Resumable(OUT / "last.ckpt", every_seconds=0),
]
trainer = Trainer(
    accelerator="cpu",
    devices=2,
    strategy="ddp",
    max_epochs=3,
    logger=False,
    num_sanity_val_steps=0,
    callbacks=callbacks,
)
layers = [{"type": "LogicLayer", "out_features": 100, "wiring": wiring} for wiring in ("learned", "random")]
trainer.fit(LogicClassifier(layers=layers, init="gaussian", freeze=0), DigitsDataModule(val_fraction=0.101))
