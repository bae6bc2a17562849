"""The W&B logger of `lgn fit --wandb`."""

import os
import uuid
from pathlib import Path
from typing import Any

import yaml
from lightning.pytorch import Callback
from lightning.pytorch.loggers import WandbLogger


class RememberRun(Callback):
    """Puts the W&B run's id into checkpoints, so that a resumed fit goes on in the same run."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id

    def state_dict(self) -> dict[str, Any]:
        return {"run_id": self.run_id}


def wandb_logger(out: Path, config: str, checkpoint: dict[str, Any]) -> tuple[WandbLogger, RememberRun]:
    """The project, entity and mode come from W&B's own environment variables and settings."""
    import wandb

    # Without a key, the client would wait at a prompt for ever.
    is_online = wandb.setup().settings.mode not in ("offline", "dryrun", "disabled")
    if is_online and not wandb.login(prompt=False, verify=False):
        raise ValueError("--wandb needs an API key: run `wandb login`, set WANDB_API_KEY, or set WANDB_MODE=offline")
    out.mkdir(parents=True, exist_ok=True)
    earlier = checkpoint.get("callbacks", {}).get(RememberRun.__qualname__, {}).get("run_id")
    run_id = earlier or os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex[:12]
    project = os.environ.get("WANDB_PROJECT", "lgn-lightning")
    logger = WandbLogger(project=project, save_dir=out, id=run_id, config=yaml.safe_load(config), allow_val_change=True)
    return logger, RememberRun(run_id)
