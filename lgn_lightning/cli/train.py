"""`lgn fit`, `lgn validate` and `lgn test`, on LightningCLI."""

import inspect
import json
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any, Literal

from jsonargparse import ActionYesNo
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, instantiate_class
from lightning.pytorch.loggers import CSVLogger

from ..callbacks import Budget, Discretise, LogArtifact, LogGates, PushToHub, Resumable, StepProgress
from ..circuit.deployment import INPUT_TYPES
from ..common.checks import one_of
from ..data import DigitsDataModule, ImageDataModule, LogicDataModule, SensorDataModule, TableDataModule
from ..export.costs import MEANINGS
from ..models.baseline import MLPBaseline
from ..models.network import LogicNetwork
from ..models.trainer import (
    on_best_device,
    quiet_lightning,
    trainer_defaults,
    under_any_scheduler,
    with_length,
    without_profiling,
)
from . import run_folder, summary
from .overlays import BUDGET_SETTINGS, expand_recipes, read_checkpoint
from .wandb_logger import wandb_logger

_DATA_TYPES: dict[str, Any] = {
    "images": ImageDataModule,
    "table": TableDataModule,
    "sensor": SensorDataModule,
    "digits": DigitsDataModule,
}
_MODEL_TYPES: dict[str, Any] = {"logic": LogicNetwork, "mlp": MLPBaseline}


def run(verb: str, arguments: list[str]) -> None:
    with quiet_lightning():
        command = Command(verb, arguments)
        command.fit() if verb == "fit" else command.score()


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list) else [given] * bool(given)


class Command(LightningCLI):
    """Parses a command line, and builds the model, the data and the Trainer."""

    model: Any
    datamodule: LogicDataModule

    def __init__(self, verb: str, arguments: list[str]) -> None:
        self.verb = verb
        flags, settings = expand_recipes(arguments, verb == "fit")
        if not settings and not {"-h", "--help"} & set(flags):
            raise ValueError(f"lgn {verb} needs --config, with a YAML file or a recipe. `lgn recipes` lists them.")
        self._types = {
            "data_type": settings.get("data_type", "images"),
            "model_type": settings.get("model_type", "logic"),
        }
        own_data = "class_path" in settings.get("data", {})
        options = [inspect.signature(kind).parameters.keys() for kind in (TableDataModule, ImageDataModule)]
        if "data_type" not in settings and (for_tables := settings.get("data", {}).keys() & options[0] - options[1]):
            raise ValueError(f"data.{min(for_tables)} is for tables: add `extends: table` to the config")
        super().__init__(
            _MODEL_TYPES[one_of("model_type", self._types["model_type"], _MODEL_TYPES)],
            LogicDataModule if own_data else _DATA_TYPES[one_of("data_type", self._types["data_type"], _DATA_TYPES)],
            subclass_mode_data=own_data,
            save_config_callback=None,
            trainer_defaults=trainer_defaults(),
            seed_everything_default=0,
            parser_kwargs={
                "prog": f"lgn {verb}",
                "description": "--config takes a recipe's name or a YAML file, several times over. "
                "--task is short for --data.task.",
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
        parser.add_argument("--license", type=str | None, help="The model's licence, for its card, such as mit.")
        parser.add_argument("--public", action=ActionYesNo, nargs="?", default=False, help="Let that repo be public.")
        parser.add_argument(
            "--wandb", action=ActionYesNo, nargs="?", default=False, help="Log to Weights & Biases too."
        )
        for name in ("flash", "instructions", "luts"):
            parser.add_argument(f"--max_{name}", type=int | None, help=f"Or --max-{name}. The most {MEANINGS[name]}.")
        parser.add_argument(
            "--input_type", type=str | None, help=f"Or --input-type. Of the C: {', '.join(INPUT_TYPES)}."
        )
        for name, value in self._types.items():
            parser.add_argument(f"--{name}", type=Literal[value], default=value, help="Set in a config file.")

    def instantiate_classes(self) -> None:
        """Only the model and the data at first, since LightningCLI's --optimizer needs the network to exist."""
        config = self.config
        if self.verb == "fit" and not config["out"]:
            raise ValueError("lgn fit needs --out DIR, the folder for the model")
        self.out = Path(config["out"] or ".").expanduser()
        self.checkpoint_path = config["ckpt_path"] and Path(config["ckpt_path"]).expanduser()
        self._checkpoint = self._read_checkpoint(self.checkpoint_path) if self.checkpoint_path else {}
        self.config_init = self.parser.instantiate_classes(config)
        self.model, self.datamodule = self.config_init["model"], self.config_init["data"]
        self._load_trained_model()
        self.model.prepare_for(self.datamodule, scores_only=self.verb != "fit")
        self._use_optimizer_flags()
        self.trainer = self.instantiate_trainer()

    def _use_optimizer_flags(self) -> None:
        if chosen := self.config_init.get("optimizer"):
            optimizer, scheduler = (
                instantiate_class(self.model.parameters(), chosen),
                self.config_init.get("lr_scheduler"),
            )
            scheduler = scheduler and instantiate_class(optimizer, scheduler)
            self.model.configure_optimizers = partial(self.configure_optimizers, self.model, optimizer, scheduler)

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        refits = getattr(self.model, "refits", False)
        settings = on_best_device(dict(self.config_init["trainer"]), refits)
        if self.verb != "fit":
            unseen = {"callbacks": [], "logger": False, "enable_progress_bar": False}
            return Trainer(**under_any_scheduler(settings | unseen))
        root = Path(settings["default_root_dir"] or self.out).expanduser()
        settings = with_length(under_any_scheduler(without_profiling(settings), root), self.datamodule, refits)
        callbacks = self._with_our_callbacks(_as_list(settings["callbacks"]), settings)
        loggers = [CSVLogger(self.out, "logs")] if settings["logger"] in (None, True) else _as_list(settings["logger"])
        if self.config["wandb"]:
            logger, remember = wandb_logger(self.out, self._dump(), self._checkpoint)
            loggers, callbacks = [*loggers, logger], [*callbacks, remember, LogArtifact()]
        if self.config["push"]:
            callbacks.append(PushToHub(self.config["push"], not self.config["public"]))
        return Trainer(**{**settings, "callbacks": callbacks, "logger": loggers or False})

    def _load_trained_model(self) -> None:
        source = self.config["pretrained"]
        if self.verb == "fit":
            if source:
                self.model.start_from(LogicNetwork.from_pretrained(source), self._changed_model_flags())
            if self._checkpoint and isinstance(self.model, LogicNetwork):
                self.model.check_resumable(self._checkpoint)
                self.model.take_network_of(self._checkpoint)
        elif self.checkpoint_path:
            self.model = LogicNetwork.load_from_checkpoint(self.checkpoint_path, "cpu", weights_only=True)
        elif source or self.config["out"]:
            self.model = LogicNetwork.from_pretrained(source or self.out / run_folder.MODEL)
        else:
            raise ValueError(
                f"lgn {self.verb} needs a trained model: give --out DIR, --pretrained MODEL or --ckpt_path FILE"
            )

    def _changed_model_flags(self) -> set[str]:
        defaults = self.parser.get_defaults()["model"]
        return {name for name, value in self.config["model"].items() if value != defaults.get(name)}

    def _with_our_callbacks(self, callbacks: list[Any], settings: dict[str, Any]) -> list[Any]:
        working = run_folder.working_folder(self.out, self.checkpoint_path)
        config, checkpoint = working / run_folder.CONFIG, working / run_folder.CHECKPOINT
        hint = "Resume with:\n  " + shlex.join(["lgn", "fit", "--config", str(config), "--ckpt_path", str(checkpoint)])
        discretise = Discretise(self.out / run_folder.MODEL, license=self.config["license"])
        first: list[tuple[type, Any]] = [(Discretise, discretise), (LogGates, LogGates())]
        if settings["enable_progress_bar"] is not False:
            first.append((ProgressBar, StepProgress()))
        if settings["enable_checkpointing"] is not False:
            first.append((Resumable, Resumable(checkpoint, hint=hint)))
        callbacks = [*(ours for kind, ours in first if not any(isinstance(one, kind) for one in callbacks)), *callbacks]
        if chip := {name: self.config[name] for name in BUDGET_SETTINGS if self.config[name] is not None}:
            callbacks.append(Budget(**chip))
        exporter = next(callback for callback in callbacks if isinstance(callback, Discretise))
        return [*callbacks, run_folder.RunFolder(self.out, working, self._dump(), exporter), summary.Narrator()]

    def _dump(self) -> str:
        """The whole configuration, as a file that runs it again."""
        config = self.config.clone()
        config["ckpt_path"] = None
        return self.parser.dump(config, skip_none=False)

    def fit(self) -> None:
        self._checkpoint = {}
        self.trainer.fit(self.model, self.datamodule, ckpt_path=self.checkpoint_path, weights_only=True)
        if self.trainer.is_global_zero:
            print(summary.closing(self.trainer))
        if self.config["wandb"]:
            sys.modules["wandb"].finish()

    def _read_checkpoint(self, path: Path) -> dict[str, Any]:
        checkpoint = read_checkpoint(path)
        saved = checkpoint["seed"]
        if self.verb == "fit" and saved != self.config["seed_everything"]:
            raise ValueError(f"the checkpoint's run has the seed {saved}; resume with --seed_everything {saved}")
        return checkpoint

    def score(self) -> None:
        split = "validation" if self.verb == "validate" else "test"
        if split not in self.datamodule.splits:
            raise ValueError(f"the data has no {split} rows that the model has not trained on")
        (scores,) = getattr(self.trainer, self.verb)(self.model, self.datamodule, verbose=False)
        if self.trainer.is_global_zero:
            rows = "test/samples" if split == "test" else "val/samples"
            print(*self.datamodule.split_notes, f"{rows:24}{len(self.datamodule.splits[split]):9}", sep="\n")
            print("\n".join(f"{name:24}{value:9.4f}" for name, value in scores.items()))
