import os
import sys
from pathlib import Path

import pytest
import torch
from hub_stand_in import WRITE_TOKEN
from support import shell

from lgn_lightning import LogicClassifier
from lgn_lightning.data import DigitsDataModule


def test_two_processes_train_one_model(hub, tmp_path):
    shell(
        sys.executable,
        Path(__file__).with_name("ddp_worker.py"),
        tmp_path,
        cwd=tmp_path,
        env={**os.environ, "HF_TOKEN": WRITE_TOKEN},
    )
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    for part in ("state", "gradients", "last", "accuracy"):
        torch.testing.assert_close(first[part], second[part], rtol=0, atol=0)

    model = LogicClassifier.from_pretrained(tmp_path / "model").train()
    model.load_state_dict(first["state"])
    images, labels = (torch.cat(parts) for parts in zip(first["batch"], second["batch"], strict=True))
    assert len(images.unique(dim=0)) == 256
    model.training_loss(images, labels).backward()
    torch.testing.assert_close([value.grad for value in model.parameters()], first["gradients"])

    data = DigitsDataModule(val_fraction=0.101)
    data.setup()
    images, labels = data.splits["validation"].take(slice(None))
    assert first["counted"] + second["counted"] == len(labels) == 145
    model.load_state_dict(first["last"])
    assert first["accuracy"] == pytest.approx((model.predict(images) == labels.numpy()).mean())

    assert [path.name for path in tmp_path.glob("model*")] == ["model"]
    assert len(hub.repos["owner/ddp"].commits) == 2
