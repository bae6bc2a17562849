"""`lgn fit`, `lgn validate` and `lgn test`, on LightningCLI."""

import json
import pickle
import shlex
import sys
from pathlib import Path
from typing import Any, Literal

import torch
from jsonargparse import ActionYesNo
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.loggers import CSVLogger

from ..baseline import MLPBaseline
from ..callbacks import Discretise, LogArtifact, LogGates, PushToHub, Resumable, StepProgress
from ..checks import one_of
from ..classifier import LogicClassifier
from ..data import DigitsDataModule, ImageDataModule, LogicDataModule, TableDataModule
from ..recipe_book import merge, read_recipe
from ..training import quiet_lightning, trainer_defaults, with_length
from . import summary
from .wandb_logger import wandb_logger

_DATA_TYPES: dict[str, Any] = {"images": ImageDataModule, "table": TableDataModule, "digits": DigitsDataModule}
_MODEL_TYPES: dict[str, Any] = {"logic": LogicClassifier, "mlp": MLPBaseline}


def run(verb: str, arguments: list[str]) -> None:
    with quiet_lightning():
        command = Command(verb, arguments)
        command.fit() if verb == "fit" else command.score()


def _expand_recipes(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Merges every `--config`, in order, into one that goes before all other flags."""
    words = [
        part for word in arguments for part in (word.split("=", 1) if word.startswith(("--config=", "-c=")) else [word])
    ]
    settings: dict[str, Any] = {}
    flags, remaining = [], iter(words)
    for word in remaining:
        if word not in ("--config", "-c"):
            flags.append(word)
            continue
        overlay = read_recipe(next(remaining, ""))
        if overlay.get("model_type", settings.get("model_type", "logic")) != settings.get("model_type", "logic"):
            settings.pop("model", None)
        settings = merge(settings, overlay)
        if overlay.get("model_type") == "mlp" and "max_steps" in settings.get("baseline", {}):
            settings = merge(settings, {"trainer": {"max_steps": settings["baseline"].pop("max_steps")}})
    # A recipe describes its baseline, for the overlay that asks for one.
    baseline = settings.pop("baseline", {})
    if settings.get("model_type") == "mlp":
        settings["model"] = merge(baseline, settings.get("model", {}))
    return flags, settings


class Command(LightningCLI):
    """Parses a command line, and builds the model, the data and the Trainer."""

    model: Any
    datamodule: LogicDataModule

    def __init__(self, verb: str, arguments: list[str]) -> None:
        self.verb = verb
        flags, settings = _expand_recipes(arguments)
        if not settings and not {"-h", "--help"} & set(flags):
            raise ValueError(f"lgn {verb} needs --config, with a YAML file or a recipe. `lgn recipes` lists them.")
        self._types = {
            "data_type": settings.get("data_type", "images"),
            "model_type": settings.get("model_type", "logic"),
        }
        own_data = "class_path" in settings.get("data", {})
        super().__init__(
            _MODEL_TYPES[one_of("model_type", self._types["model_type"], _MODEL_TYPES)],
            LogicDataModule if own_data else _DATA_TYPES[one_of("data_type", self._types["data_type"], _DATA_TYPES)],
            subclass_mode_data=own_data,
            save_config_callback=None,
            trainer_defaults=trainer_defaults(),
            seed_everything_default=0,
            parser_kwargs={
                "prog": f"lgn {verb}",
                "description": "--config takes a recipe's name or a YAML file, several times over.",
            },
            args=["--config", json.dumps(settings, default=str), *flags],
            run=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--out", type=str | None, help="The run's folder. The model goes to, or comes from, OUT/model."
        )
        parser.add_argument("--ckpt_path", type=str | None, help="A checkpoint to resume from, or to score.")
        parser.add_argument(
            "--pretrained", type=str | None, help="A saved model's folder or Hub id, to train further or to score."
        )
        parser.add_argument("--push", type=str | None, help="A Hub repo id to publish the model to.")
        parser.add_argument("--public", action=ActionYesNo, nargs="?", default=False, help="Let that repo be public.")
        parser.add_argument(
            "--wandb", action=ActionYesNo, nargs="?", default=False, help="Log to Weights & Biases too."
        )
        for name, value in self._types.items():
            parser.add_argument(f"--{name}", type=Literal[value], default=value, help="Set in a config file.")

    def _add_configure_optimizers_method_to_model(self, subcommand: str | None) -> None:
        """LightningCLI calls this once it has the model and the data. Its --optimizer needs the network to exist."""
        config = self.config
        if self.verb == "fit" and not config["out"]:
            raise ValueError("lgn fit needs --out DIR, the folder for the model")
        self.out = Path(config["out"] or ".")
        self._load_trained_model()
        self.datamodule.setup(self.verb, self.model)
        self.model.build_for(self.datamodule)
        super()._add_configure_optimizers_method_to_model(subcommand)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        settings = with_length(dict(self.config_init["trainer"]), self.datamodule)
        callbacks = settings["callbacks"] or []
        callbacks = list(callbacks) if isinstance(callbacks, list) else [callbacks]
        if self.verb == "fit":
            callbacks = self._with_our_callbacks(callbacks, settings)
            settings["logger"] = self._loggers(settings["logger"])
        else:
            callbacks, settings["logger"], settings["enable_progress_bar"] = [], False, False
        return Trainer(
            **{**settings, "callbacks": callbacks, "default_root_dir": settings["default_root_dir"] or self.out}
        )

    def _load_trained_model(self) -> None:
        checkpoint, source = self.config["ckpt_path"], self.config["pretrained"]
        if checkpoint:
            self._check_checkpoint(checkpoint)
        if self.verb == "fit":
            if source:
                self.model.start_from(LogicClassifier.from_pretrained(source), self._changed_model_flags())
        elif checkpoint:
            self.model = LogicClassifier.load_from_checkpoint(checkpoint, map_location="cpu", weights_only=True)
        elif source or self.config["out"]:
            self.model = LogicClassifier.from_pretrained(source or self.out / "model")
        else:
            raise ValueError(
                f"lgn {self.verb} needs a trained model: give --out DIR, --pretrained MODEL or --ckpt_path FILE"
            )

    def _changed_model_flags(self) -> set[str]:
        defaults = self.parser.get_defaults()["model"]
        return {name for name, value in self.config["model"].items() if value != defaults.get(name)}

    def _with_our_callbacks(self, callbacks: list[Any], settings: dict[str, Any]) -> list[Any]:
        resume = ["lgn", "fit", "--config", str(self.out / "config.yaml"), "--ckpt_path", str(self.out / "last.ckpt")]
        first: list[tuple[type, Any]] = [(Discretise, Discretise(self.out / "model")), (LogGates, LogGates())]
        if settings["enable_progress_bar"] is not False:
            first.append((ProgressBar, StepProgress()))
        if settings["enable_checkpointing"] is not False:
            first.append((Resumable, Resumable(self.out / "last.ckpt", hint=f"Resume with:\n  {shlex.join(resume)}")))
        ours = [callback for kind, callback in first if not any(isinstance(given, kind) for given in callbacks)]
        last = [LogArtifact()] * self.config["wandb"]
        return [
            *ours,
            *callbacks,
            *last,
            *([PushToHub(self.config["push"], not self.config["public"])] if self.config["push"] else []),
        ]

    def _loggers(self, given: Any) -> Any:
        loggers = [CSVLogger(self.out, "logs")] if given in (None, True) else given or []
        loggers = loggers if isinstance(loggers, list) else [loggers]
        return [*loggers, wandb_logger(self.out, self._dump())] if self.config["wandb"] else loggers or False

    def _dump(self) -> str:
        """The whole configuration, as a file that runs it again."""
        config = self.config.clone()
        config["ckpt_path"] = None
        return self.parser.dump(config, skip_none=False)

    def fit(self) -> None:
        checkpoint = self.config["ckpt_path"]
        self.trainer.callbacks.insert(0, summary.Narrator(self.out, self._dump()))  # type: ignore[attr-defined]
        self.trainer.fit(self.model, self.datamodule, ckpt_path=checkpoint, weights_only=True)
        if self.trainer.is_global_zero:
            print(summary.closing(self.trainer))
        if self.config["wandb"]:
            sys.modules["wandb"].finish()

    def _check_checkpoint(self, checkpoint: str) -> None:
        if not Path(checkpoint).is_file():
            raise FileNotFoundError(f"there is no checkpoint {checkpoint}")
        try:
            saved = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["seed"]
        except (RuntimeError, OSError, KeyError, pickle.UnpicklingError) as error:
            raise ValueError(f"{checkpoint} is damaged, or is not a checkpoint of lgn-lightning") from error
        if self.verb == "fit" and saved != self.config["seed_everything"]:
            raise ValueError(f"the checkpoint's run has the seed {saved}; resume with --seed_everything {saved}")

    def score(self) -> None:
        split = "validation" if self.verb == "validate" else "test"
        if split not in self.datamodule.splits:
            raise ValueError(f"the data has no {split} rows")
        (scores,) = getattr(self.trainer, self.verb)(self.model, self.datamodule, verbose=False)
        if self.trainer.is_global_zero:
            print("\n".join(f"{name:24}{value:9.4f}" for name, value in scores.items()))
