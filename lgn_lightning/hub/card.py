"""The model card."""

import html
import re
from pathlib import Path
from typing import Any

import jinja2
import yaml

from ..circuit import Circuit
from ..circuit.encodings import TableEncoding
from ..export import Costs
from .scores import BY_TARGET, NAMES, written

_SHOWN = 40


def plain(value: Any) -> str:
    """A user's text for Markdown, where it can open no tag, link, table cell or block."""
    text = html.escape(" ".join(str(value).split()), quote=False)
    return re.sub(r"[\\`*_\[\]|~$!#]|(?<=\w):(?=//)|(?<=www)\.|@", lambda match: f"&#{ord(match[0])};", text)


def _listing(values: list[Any]) -> str:
    return ", ".join(map(plain, values[:_SHOWN])) + (
        f" and {len(values) - _SHOWN} more" if len(values) > _SHOWN else ""
    )


def _predicted(circuit: Circuit) -> str:
    target, column = circuit.head.target, getattr(circuit.encoding, "target", None)
    if target.kind == "classes":
        return f"one of {len(target):,} classes" + (f" of {plain(column)}" if isinstance(column, str) else "")
    return _listing(list(circuit.classes)) if target.kind == "numbers" else f"any of {len(target):,} labels"


def _metadata(circuit: Circuit, report: dict[str, Any]) -> str:
    from huggingface_hub import EvalResult, ModelCardData

    task = "image-classification" if circuit.encoding.kind == "image" else "tabular-classification"
    task = "tabular-regression" if circuit.head.target.kind == "numbers" else task
    data = report.get("data", {})
    results = [
        EvalResult(
            task_type=task,
            dataset_type=data.get("hub_id") or "custom",
            dataset_name=data.get("name") or "custom",
            dataset_split=split,
            metric_type=score,
            metric_value=round(float(report[split][score]), 6),
        )
        for split in ("test", "validation")
        if split in report
        for score in NAMES[circuit.head.target.kind]
    ]
    return ModelCardData(
        library_name="lgn-lightning",
        license=report.get("license"),
        pipeline_tag=task,
        tags=["logic-gate-network"],
        datasets=[data["hub_id"]] if data.get("hub_id") else None,
        model_name="logic-gate-network",
        eval_results=results or None,
    ).to_yaml()


def render_card(circuit: Circuit, config: dict[str, Any], report: dict[str, Any]) -> str:
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters.update(plain=plain, listing=_listing, number="{:,}".format)
    template = environment.from_string(Path(__file__).with_name("card.md.jinja").read_text(encoding="utf-8"))
    recipe = yaml.safe_dump(
        report.get("recipe") or {"model": config.get("hyperparameters", {})}, sort_keys=False, default_flow_style=None
    )
    encoding = circuit.encoding
    return template.render(
        metadata=_metadata(circuit, report),
        circuit=circuit,
        predicts=_predicted(circuit),
        encoding=encoding,
        columns=[column.name for column in encoding.columns] if isinstance(encoding, TableEncoding) else [],
        layers=config.get("layers", [])[1:-1],
        has_tables=any(stage.fan_in > 2 for stage in circuit.stages),
        inference_only=config.get("inference_only"),
        report=report,
        data=report.get("data", {}),
        sizes=report["circuit"],
        costs=Costs(**report["estimated_costs"]).rows(),
        scores=NAMES[circuit.head.target.kind],
        kind=circuit.head.target.kind,
        by_target=BY_TARGET,
        written=written,
        # Indented, since a code fence could be closed by a name inside it.
        recipe="".join(f"    {line}\n" for line in recipe.splitlines()),
    )
