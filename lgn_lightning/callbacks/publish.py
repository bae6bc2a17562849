"""Sends the model that `Discretise` exported to the Hub, or to W&B."""

import shlex
from pathlib import Path

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger

from .. import hub
from ..hub.push import published_files
from .discretise import Discretise


class _AfterExport(Callback):
    exporter: Discretise
    folder: Path

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        for callback in callbacks[: callbacks.index(self)]:
            if isinstance(callback, Discretise) and callback.folder:
                self.exporter, self.folder = callback, callback.folder
                return
        raise ValueError(f"{type(self).__name__} needs Discretise(folder) before it in the Trainer's callbacks")


class PushToHub(_AfterExport):
    """Publishes the exported model when the fit ends. Access is checked, and the repo made, before it starts.

    The token is that of `hf auth login` or HF_TOKEN, so that it never lands in a saved config.

    Args:
        repo_id: owner/name.
        private: Makes a new repo private, and refuses one that is public.

    Attributes:
        url: Of the commit, after the fit.
    """

    def __init__(self, repo_id: str, private: bool = True) -> None:
        self.repo_id, self.private = repo_id, private
        self.url: str | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if stage == "fit" and trainer.is_global_zero:
            hub.check_access(self.repo_id, private=self.private)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        try:
            self.url = hub.push_folder(self.folder, self.repo_id, private=self.private)
        except Exception as error:
            retry = shlex.join(
                ["lgn", "push", str(self.folder.absolute()), self.repo_id, *["--public"] * (not self.private)]
            )
            raise ConnectionError(
                f"the push failed: {error}\nThe model is safe in {self.folder}. Try again with:\n  {retry}"
            ) from error


class LogArtifact(_AfterExport):
    """Adds the exported model to the W&B run as an artifact, and its test scores to the summary. It works offline."""

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, WandbLogger) and trainer.is_global_zero:
                import wandb

                run, report = logger.experiment, self.exporter.report
                run.summary.update(
                    {f"test/{name}": value for name, value in report.get("test", {}).items() if name != "confusion"}
                )
                if self.exporter.circuit:
                    artifact = wandb.Artifact(f"model-{run.id}", type="model")
                    for path in published_files(self.folder).values():
                        artifact.add_file(str(path))
                    run.log_artifact(artifact)
