"""Refits under DDP, and leaves each process's tables in the folder that is named."""

import sys

import numpy as np
import torch
from lightning.pytorch import Trainer

from lgn_lightning import LogicClassifier, LogicRegressor
from lgn_lightning.callbacks import Discretise
from lgn_lightning.data import DigitsDataModule, TableDataModule

if __name__ == "__main__":
    torch.manual_seed(0)
    model, data = LogicClassifier(method="refit", nodes=400, tau=4), DigitsDataModule(val_fraction=0)
    if sys.argv[2] == "numbers":
        x = np.random.default_rng(0).normal(size=(3000, 2))
        table = {"a": x[:, 0], "b": x[:, 1], "y": np.sin(2 * x[:, 0]) + x[:, 1]}
        model, data = LogicRegressor(method="refit", nodes=64), TableDataModule(table, "y", binning="mixed")
    settings = {"logger": False, "enable_checkpointing": False, "callbacks": [Discretise(f"{sys.argv[1]}/model")]}
    trainer = Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=3, **settings)
    trainer.fit(model, data)
    np.save(f"{sys.argv[1]}/{trainer.global_rank}.npy", model.network[-2].tables.numpy())
