"""The W&B logger of `lgn fit --wandb`."""

import os
from pathlib import Path

import yaml
from lightning.pytorch.loggers import WandbLogger


def wandb_logger(out: Path, config: str) -> WandbLogger:
    """The project, entity and mode come from W&B's own environment variables and settings."""
    import wandb

    settings = wandb.setup().settings
    # Without a key, the client would wait at a prompt for ever.
    if settings.mode not in ("offline", "dryrun", "disabled") and not (
        settings.identity_token_file or wandb.api.api_key
    ):
        raise ValueError("--wandb needs an API key: run `wandb login`, set WANDB_API_KEY, or set WANDB_MODE=offline")
    out.mkdir(parents=True, exist_ok=True)
    project = os.environ.get("WANDB_PROJECT", "lgn-lightning")
    return WandbLogger(project=project, save_dir=out, config=yaml.safe_load(config))
