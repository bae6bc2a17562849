"""Saving and loading a model of logic layers: as a folder, on the Hub, and in a Lightning checkpoint."""

import inspect
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any, Self

import torch

from .. import hub
from ..callbacks.outcome import our_data
from ..circuit import Circuit
from ..data import LogicDataModule
from ..data.seen import SeenRows
from ..hub import ModelFileError, SavedModel
from ..hub.format import CIRCUIT, CONFIG, FORMAT_VERSION, SEEN_ROWS, WEIGHTS, check_names, reading, upgraded_checkpoint
from ..nn import GateLayer, LutLayer, architecture
from ..nn.choices import thaw
from .held_out import recover_seen_rows
from .plan import Facts, NetworkPlan
from .refitting import Refitting


class Pretrained(Refitting):
    plan: NetworkPlan
    network_settings: tuple[str, ...]
    """The hyperparameters that shape the network."""
    _lost_splits: list[int] | None = None
    """If it has trained on rows that it has no record of: any `split_check`s that it knows them by."""

    def describe(self) -> dict[str, Any]:
        """What rebuilds this model around its tensors, as JSON."""
        own = {"class": type(self).__name__, "arguments": self.arguments}
        return {
            "task": self.task.name if self.is_built else None,
            "layers": architecture.describe(self._built()),
            "classes": self.classes,
            "hyperparameters": self.settings,
            **({} if type(self).__module__.startswith(__package__) else {"subclass": own}),
        }

    @classmethod
    def from_description(cls, description: dict[str, Any], **arguments: Any) -> Self:
        """An untrained model. Torch's generator is left as it was."""
        settings, subclass = description["hyperparameters"], description.get("subclass", {})
        parameters = inspect.signature(cls).parameters.values()
        named = {one.name: one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
        known = subclass["arguments"] if subclass.get("class") == cls.__name__ else settings
        given: dict[str, Any] = {
            name: value for name, value in known.items() if name in named or known is not settings
        } | arguments
        # What was not saved, such as a teacher network, is seldom needed to predict.
        absent = [name for name, one in named.items() if one.default is one.empty and name not in given]
        given.update(dict.fromkeys(absent))
        with torch.random.fork_rng([]):
            try:
                model = cls(**given)
            except (TypeError, AttributeError) as error:
                if absent:
                    raise ModelFileError(f"{cls.__name__} needs {', '.join(absent)}: pass that by name") from error
                raise
            model.hparams.update(
                {name: settings[name] for name in model.settings if name in settings and name not in arguments}
            )
            model.adopt(architecture.assemble(description["layers"]), description["classes"])
        return model

    def start_from(self, trained: "Pretrained", changed: Collection[str] = ()) -> None:
        """Takes over another model's network, to train it with this one's optimiser settings.

        `changed` names the settings that the user chose for this model. None may contradict that network.
        """
        for name in self.network_settings:
            if name in changed and self.hparams[name] != trained.hparams[name]:
                raise ValueError(
                    f"the pretrained model has {name}={trained.hparams[name]!r}, not {self.hparams[name]!r}"
                )
            self.hparams[name] = trained.hparams[name]
        self.adopt(trained.network, trained.classes)
        self.seen, self._lost_splits, self.report = trained.seen, trained._lost_splits, trained.report

    def prepare_for(self, data: LogicDataModule, scores_only: bool = False) -> None:
        if self._lost_splits is None:
            super().prepare_for(data, scores_only)
        elif getattr(self, "_recovered", (None,))[0] is not data or not scores_only:
            seen = recover_seen_rows(self, data, self._lost_splits, scores_only)
            data.read_as(self.encoder, self.classes, SeenRows(seen.files), scores_only, self.task.kind)
            self._recovered, self._lost_splits = (data,), self._lost_splits if scores_only else None
            self.seen = self.seen if scores_only else data.seen

    def to_saved(self) -> SavedModel:
        lowered = self.lowered()
        if not set(lowered.layers) <= set(self.network.modules()):
            raise ValueError(f"{type(self).__name__} runs logic layers outside its `network`, which cannot be saved")
        weights = lowered.weights(self, self.network.modules())
        return SavedModel(lowered.circuit, self.describe(), self.report, weights, self.seen.to_arrays())

    def save_pretrained(self, folder: str | PathLike[str]) -> Path:
        """Writes the weights, the circuit, its C and a card. The folder holds the old model or the new, never a mix."""
        hub.save_model(self.to_saved(), folder)
        return Path(folder).expanduser()

    def push_to_hub(self, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
        """Sends the saved files in one commit, and returns its URL. A public repo needs `private=False`."""
        return hub.push_model(self.to_saved(), repo_id, private=private, token=token)

    @classmethod
    def from_pretrained(
        cls,
        folder_or_repo_id: str | PathLike[str],
        *,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | PathLike[str] | None = None,
        local_files_only: bool = False,
        **arguments: Any,
    ) -> Self:
        """Loads a saved model in eval(), ready to predict or to train further. It reads no pickle and runs no code.

        `arguments` go to the constructor: for a subclass, those that could not be saved.
        """
        options = {"revision": revision, "token": token, "cache_dir": cache_dir, "local_files_only": local_files_only}
        saved, where = hub.load_model(folder_or_repo_id, "pt", **options), Path(folder_or_repo_id)
        if "hyperparameters" not in saved.config and "layers" not in saved.config:
            raise ModelFileError(f"{where} comes from a LightningModule of your own; open it with load_circuit")
        cls.check_kind(saved.circuit.head.target.kind)
        # First without memory: an absurd size then meets the real files before anything is allocated for it.
        with reading(where / CONFIG), torch.device("meta"):
            outline = architecture.assemble(saved.config["layers"])
        with reading(where / (CIRCUIT if saved.weights is None else WEIGHTS)):
            _check_sizes(outline, saved)
        with reading(where / CONFIG):
            model = cls.from_description(saved.config, **arguments)
        with reading(where / (CIRCUIT if saved.weights is None else WEIGHTS)):
            model._take_gates(saved.circuit) if saved.weights is None else model._take_weights(saved.weights)
            circuit = model.eval().to_circuit()
        if circuit.fingerprint != saved.circuit.fingerprint:
            origin = saved.config.get("subclass", {}).get("class", cls.__name__)
            cause = "one is damaged or foreign" if origin == cls.__name__ else f"load it with its own class, {origin}"
            raise ModelFileError(f"{where / CIRCUIT} is not the circuit of {CONFIG} and {WEIGHTS}: {cause}")
        circuit.take_findings_of(saved.circuit)
        model.report = saved.report
        with reading(where / SEEN_ROWS):
            model.seen = SeenRows.from_arrays(saved.seen_rows or {})
        model._lost_splits = [] if "data" in saved.report and not saved.seen_rows else None
        return model

    def _take_weights(self, weights: dict[str, torch.Tensor]) -> None:
        if any(tensor.dtype == torch.float64 for tensor in weights.values()):
            self.double()
        self.network.load_state_dict({name.removeprefix("network."): tensor for name, tensor in weights.items()})
        thaw(self.network)

    def _take_gates(self, circuit: Circuit) -> None:
        own, places = self.lowered()
        if [stage.wires.shape for stage in own.stages] != [stage.wires.shape for stage in circuit.stages]:
            raise ValueError(f"its gates do not fit the layers of {CONFIG}")
        for layer, place in places.items():
            if hasattr(layer, "from_stages"):
                layer.from_stages(list(circuit.stages[place]))  # type: ignore[operator]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        seen_rows = {name: torch.from_numpy(array) for name, array in self.seen.to_arrays().items()}
        checkpoint["lgn"] = {"format_version": FORMAT_VERSION, **self.describe(), "seen_rows": seen_rows}
        if "subclass" in checkpoint["lgn"]:
            # `load_from_checkpoint` hands these to the constructor.
            checkpoint["hyper_parameters"] = self.arguments

    def take_network_of(self, checkpoint: dict[str, Any]) -> None:
        """The checkpoint's encoder is the one that counts, since another version may fit another to the same data."""
        saved = upgraded_checkpoint(checkpoint)
        with torch.random.fork_rng([]):
            network = architecture.assemble(saved["layers"])
            encoder: Any = self.plan.encoder or network[0]
            planned = [encoder, *list(network)[1:]]
            with torch.device("meta"):
                if self.plan.layers and self.hparams["method"] == "refit":
                    # The size of the top follows from the sweeps.
                    planned[:-2] = list(self.plan.build_for_refitting(encoder, saved["classes"], 2, Facts()))[:-2]
                elif self.plan.layers:
                    planned = list(self.plan.build(encoder, saved["classes"], Facts()))
        described = architecture.describe(network)
        if self.is_built and (architecture.describe(self.network), self.classes) == (described, saved["classes"]):
            return
        # The head of numbers or labels follows from the data.
        compared = slice(None if network[-1].kind == "classes" else -1)
        for name, differs in [
            ("layers or encoder", architecture.describe(planned)[compared] != described[compared]),
            ("classes", self.plan.classes not in (None, saved["classes"])),
        ]:
            if differs:
                raise ValueError(
                    f"the checkpoint has other {name} than this model; use the data and settings of its run"
                )
        self.adopt(network, saved["classes"])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = upgraded_checkpoint(checkpoint)
        super().on_load_checkpoint(checkpoint)
        self.take_network_of(checkpoint)
        if not self.is_fitting:
            arrays = {name: tensor.cpu() for name, tensor in (saved["seen_rows"] or {}).items()}
            self.seen = SeenRows.from_arrays(arrays)
            self._lost_splits = saved["splits"] if saved["seen_rows"] is None else None
        if self.running_trainer and (data := our_data(self.trainer)):
            self.prepare_for(data, scores_only=not self.is_fitting)


def _check_sizes(outline: torch.nn.Module, saved: SavedModel) -> None:
    if saved.weights is None:
        nodes = sum(len(one.weight) for one in outline.modules() if isinstance(one, GateLayer | LutLayer))
        if nodes > sum(len(one.tables) for one in saved.circuit.stages):
            raise ValueError(f"it has fewer gates than {CONFIG} implies")
        return
    expected = outline.state_dict(prefix="network.")
    check_names({name for name in saved.weights if not name.endswith(".frozen")}, set(expected))
    for name, wanted in expected.items():
        tensor = saved.weights[name]
        if tensor.shape != wanted.shape or not (
            tensor.dtype == wanted.dtype or (tensor.is_floating_point() and wanted.is_floating_point())
        ):
            raise ValueError(
                f"{name} is {tensor.dtype} {list(tensor.shape)}, "
                f"but {CONFIG} implies {wanted.dtype} {list(wanted.shape)}"
            )
