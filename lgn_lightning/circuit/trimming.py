"""Drops the thresholds that no table reads. Refitting chooses among many, and a chip should hold only those."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .encodings import Encoding, TableEncoding
from .encodings.table import MISSING
from .stage import Stage


def without_unread_thresholds(stages: Sequence[Stage], encoding: Encoding) -> tuple[list[Stage], Encoding] | None:
    """They give the same votes for the same raw values. None where there is nothing to drop."""
    first, *later = stages
    outputs = np.cumsum([stage.outputs for stage in stages])
    skips = any(stage.inputs > before for stage, before in zip(later, outputs, strict=False))
    if not isinstance(encoding, TableEncoding) or first.window or first.inputs != encoding.bits or skips:
        return None
    is_kept, columns, start = np.isin(np.arange(encoding.bits), first.wires), [], 0
    for column in encoding.columns:
        own, count = is_kept[start : start + len(column.ranges)], 0 if column.one_hot else len(column.thresholds)
        own[count:], start = True, start + len(own)
        if count:
            missing = MISSING if column.missing == MISSING else int(own[: column.missing].sum())
            column = replace(column, thresholds=tuple(np.array(column.thresholds)[own[:count]]), missing=missing)
        columns.append(column)
    if is_kept.all():
        return None
    first = Stage(int(is_kept.sum()), first.tables, (is_kept.cumsum() - 1)[first.wires])
    return [first, *later], replace(encoding, columns=tuple(columns))
