"""Refits under DDP, and leaves each process's tables in the folder that is named."""

import sys

import numpy as np
import torch
from lightning.pytorch import Trainer

from lgn_lightning import LogicClassifier
from lgn_lightning.callbacks import Discretise
from lgn_lightning.data import DigitsDataModule

if __name__ == "__main__":
    torch.manual_seed(0)
    model = LogicClassifier(method="refit", nodes=400, tau=4)
    settings = {"logger": False, "enable_checkpointing": False, "callbacks": [Discretise(f"{sys.argv[1]}/model")]}
    trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=3, **settings)
    trainer.fit(model, DigitsDataModule(val_fraction=0))
    np.save(f"{sys.argv[1]}/{trainer.global_rank}.npy", model.network[-2].tables.numpy())
