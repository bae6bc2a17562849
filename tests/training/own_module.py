"""A user's own LightningModule. Run as a script, it trains in two gloo processes."""

import sys
import threading

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch.utils.data import DataLoader, TensorDataset

from lgn_lightning import GroupSum, LogicClassifier, LogicLayer
from lgn_lightning.callbacks import Discretise

BITS = (torch.arange(256)[:, None] >> torch.arange(8) & 1).float()
LABELS = (BITS[:, 0] * BITS[:, 1] + BITS[:, 2] > 0).long()


def loader(shuffle=False):
    return DataLoader(TensorDataset(BITS, LABELS), 32, shuffle=shuffle)


class Own(LightningModule):
    def __init__(self, **options):
        super().__init__()
        self.first, self.second = LogicLayer(8, 60, **options), LogicLayer(68, 60, **options)
        self.head, self.lock = GroupSum(2, 2), threading.Lock()

    def forward(self, x):
        return self.head(self.second(torch.cat([x, self.first(x)], 1)))

    def training_step(self, batch):
        self.last_loss = torch.nn.functional.multi_margin_loss(self(batch[0]), batch[1])
        return self.last_loss

    def validation_step(self, batch):
        self.log("mistakes", (self(batch[0]).argmax(1) != batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.1)


class Spoil(Callback):
    """Ruins the weights shortly before the end."""

    def on_train_batch_end(self, trainer, module, *_):
        if trainer.global_step == trainer.max_steps - 1:
            for parameter in module.parameters():
                parameter.data.neg_()


if __name__ == "__main__":
    torch.manual_seed(0)
    ours = LogicClassifier(2, 60, lr=0.1, freeze=0, encoder=8, classes=2)
    for name, module, options in [("own", Own(), {"monitor": "mistakes", "mode": "min"}), ("ours", ours, {})]:
        callbacks = [Spoil(), Discretise(f"{sys.argv[1]}/{name}", **options)]
        settings = {"logger": False, "enable_checkpointing": False, "callbacks": callbacks}
        Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=120, **settings).fit(
            module, loader(True), loader()
        )
