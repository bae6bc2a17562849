"""The DataModule for tables."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..circuit import Label
from ..circuit.encodings import TableEncoding
from ..circuit.encodings.table import MOST_LEVELS
from ..circuit.head import Kind
from ..common.checks import one_of, whole_number
from ..common.text import listing, printable
from ..nn import Encoder, TableEncoder
from ..readers.encode import encode_table
from ..readers.frames import column_indices, find_column, is_text, plain_name, to_arrow
from ..readers.sources import is_hub_id
from ..readers.tables import TableFormat, TableSource, table_splits
from . import splitting
from .batches import Split
from .binning import DEFAULT_BINS, Binning, default_bins
from .columns import ColumnFitter
from .module import Loaded, LogicDataModule
from .raw_rows import RawTable
from .seen import row_hashes
from .targets import Columns, TargetReader, has_value

FITTED_ROWS = 2**17
_ROW = "\0row"


def _rows_where(table: pa.Table, wanted: np.ndarray) -> pa.Table:
    return table if wanted.all() else table.filter(wanted)


def _nothing_usable(source: TableSource, dropped: Counter[str]) -> ValueError:
    return ValueError(f"no row of {source.name} has a label and can be used: they {' or '.join(+dropped)}")


class TableDataModule(LogicDataModule):
    """A table of numbers, dates and categories. It is read in chunks, and kept as one byte per cell.

    Args:
        path: A CSV, TSV, xlsx, JSON Lines or Parquet file, a URL, a Hub id, `-` for standard input, or a data frame.
        target: The column to predict, or for regression and several labels, a list of them.
        test_path: Separate test rows, in the same forms.
        subset: A Hub data set's configuration.
        ignore: Columns to leave out.
        categorical: Columns whose numbers are codes.
        label_map: Other spellings of labels, and the class that each means.
        drop_incomplete: Leave out rows with a missing value, as the papers do.
        bins: The most thresholds per number or date. By default 16, or if they are mixed, up to 63,
            and 253 for regression.
        binning: Where they go: where they separate the "labels" (the default), at "quantile"s, "uniform"ly, or "mixed":
            a quarter by the labels and the rest at quantiles, which suits refitting.
        thresholds: Explicit thresholds, by column.
        one_hot: One bit per interval, in place of a thermometer code.
        max_categories: The most bits per column of categories. The commonest get them.
        header: Whether a row holds the column names.
        columns: The names, for a file without a header. By default they are column0, column1 and so on.
        separator: Needed only where it is not a comma, a semicolon, a tab or a bar.
        decimal: The decimal mark, where the file leaves it open.
        day_first: Whether 01/02/2024 is in February, where the file leaves it open.
        missing: Further cells that mean "no value". Empty cells and `?` always do.
        encoding: Of a text file, such as utf-8, utf-16 or latin-1.
        sheet: Of a workbook, if several have the target column.
        keep: Columns to learn from, though they look like ids.
        min_count: The fewest rows of a category that gets a bit, and whose name is saved. By default 5, or in a small
            table as few as 2.
        val_path: Separate validation rows, in the forms of `path`.
        weight: The column that says how much each row counts.
        group: A column, such as a person or a machine, each of whose values stays on one side of every split.
    """

    def __init__(
        self,
        path: Any,
        target: list[str] | str,
        test_path: Any = None,
        subset: str | None = None,
        ignore: list[str] | None = None,
        categorical: list[str] | None = None,
        label_map: dict[Any, Any] | None = None,
        drop_incomplete: bool = False,
        bins: int | None = None,
        binning: Binning | None = None,
        thresholds: dict[str, list[Any]] | None = None,
        one_hot: bool = False,
        max_categories: int = 64,
        header: bool = True,
        columns: list[str] | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        day_first: bool | None = None,
        missing: list[Any] | None = None,
        encoding: str = "utf-8",
        sheet: str | None = None,
        keep: list[str] | None = None,
        min_count: int | None = None,
        val_path: Any = None,
        weight: str | None = None,
        group: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        targets = list(map(str, target)) if isinstance(target, list | tuple) else [str(target)]
        self.reader = TargetReader(targets, weight, group, label_map)
        if not targets or len(set(map(plain_name, self.reader.names))) < len(self.reader.names):
            raise ValueError(f"the targets, the weight and the group are different columns; got {self.reader.names}")
        self.path, self.val_path, self.test_path, self.subset = path, val_path, test_path, subset
        self.target = targets if len(targets) > 1 else targets[0]
        self.ignore, self.drop_incomplete = ignore or [], drop_incomplete
        self.format = TableFormat(header, columns, separator, decimal, day_first, missing or (), encoding, sheet)
        self._fitting: dict[str, Any] = {
            "bins": bins if bins is None else whole_number("bins", bins, most=MOST_LEVELS - 1),
            "binning": one_of("binning", binning or "labels", get_args(Binning)),
            "one_hot": one_hot,
            "max_categories": whole_number("max_categories", max_categories, most=MOST_LEVELS),
            "categorical": categorical or [],
            "thresholds": thresholds or {},
            "keep": keep or [],
            "min_count": min_count and whole_number("min_count", min_count),
        }
        self.hub_id = path if is_hub_id(path) else None

    splits_of = staticmethod(table_splits)

    def sources(self) -> dict[str, Any]:
        found = self.splits_of(self.path, self.subset)
        for name, path in [("validation", self.val_path), ("test", self.test_path)]:
            if path is not None:
                others = self.splits_of(path, self.subset)
                found[name] = others.get(name, others["train"])
        if self.test_path is None and self.hub_id and "test" in found and self._is_unlabelled(found["test"]):
            del found["test"]  # a competition's hidden labels
        return found

    def load(self, encoder: Encoder | None, classes: list[Label] | None) -> Loaded:
        trained: Any = encoder and encoder.encoding
        if trained and trained.kind != "table":
            raise ValueError(f"the model takes {encoder}, not a table")
        found, kind, targets = self.sources(), self.wanted_kind, self.reader.targets
        train = TableSource(found.pop("train"), self.format, targets, trained)
        if not (encoder and classes):
            # The first pass reads the labels and keeps a sample; only then is it known which rows may fit the encoder.
            columns, sample = self._survey(train)
            kind = kind or self.reader.kind(columns, train.cells)
            classes = classes or self.reader.classes(columns, train.cells, kind)
            encoder = encoder or self._fit_encoder(sample, columns, kind, classes, found, train)
        encoding: Any = encoder.encoding
        terms = kind or "classes", classes
        files = {}
        files["train"], self._used = self._encode(train, encoding, *terms, needs_all=not self._scores_only)
        if not trained:
            # Only now has every row had its say.
            encoder.encoding = encoding = replace(encoding, writing=train.writing)
        for name, source in found.items():
            files[name], _ = self._encode(TableSource(source, self.format, targets, encoding), encoding, *terms)
        return Loaded(encoder, classes, files, terms[0])

    def _is_unlabelled(self, table: Any) -> bool:
        source = TableSource(table, self.format, self.reader.targets)
        for chunk in source:
            if (index := find_column(chunk.column_names, self.reader.targets[0])) is not None:
                labels = source.cells.text(chunk.column(index))
                if pc.any(pc.not_equal(labels, "-1")).as_py():
                    return False
        return True

    def _labelled(
        self, source: TableSource, dropped: Counter[str], needs_all: bool
    ) -> Iterator[tuple[pa.Table, Columns, np.ndarray]]:
        """The chunks without the rows that are left out, each with the `reader`'s columns and which rows are kept."""
        for chunk in source:
            try:
                columns = self.reader.columns(chunk, needs_all)
            except ValueError as error:
                raise ValueError(
                    f"{source.name}: {error}. If it has no header, say so with the `header` option."
                ) from None
            keep = has_value(columns[self.reader.targets[0]], source.cells)
            labelled = pc.sum(keep).as_py()
            if self.drop_incomplete:
                for index in self.feature_indices(chunk.column_names):
                    keep = pc.and_(keep, source.cells.text(chunk.column(index)).is_valid())
            dropped.update({"have no label": len(chunk) - labelled, "are incomplete": labelled - pc.sum(keep).as_py()})
            if not pc.all(keep).as_py():
                chunk, columns = chunk.filter(keep), {name: one.filter(keep) for name, one in columns.items()}
            yield chunk, columns, np.array(keep)

    def feature_indices(self, names: list[str]) -> list[int]:
        # A later file need not have the ignored columns.
        others = {find_column(names, name) for name in (*self.ignore, *self.reader.names)}
        return sorted(set(range(len(names))) - others)

    def _survey(self, source: TableSource) -> tuple[Columns, pa.Table]:
        """The whole columns of the `reader`, and a uniform sample of rows with their numbers."""
        generator = np.random.default_rng(self.split_seed)
        parts, kept, keys, rows, bar = [], [], np.empty(0), 0, 1.0
        for chunk, columns, _ in self._labelled(source, Counter(), needs_all=True):
            parts.append(columns)
            drawn = generator.random(len(chunk))
            kept.append(_rows_where(chunk.append_column(_ROW, [np.arange(rows, rows + len(chunk))]), drawn <= bar))
            keys, rows = np.append(keys, drawn[drawn <= bar]), rows + len(chunk)
            if len(keys) > 2 * FITTED_ROWS:
                bar = np.partition(keys, FITTED_ROWS)[FITTED_ROWS]
                kept, keys = [pa.concat_tables(kept).filter(keys <= bar)], keys[keys <= bar]
        if not rows:
            raise ValueError(f"no row of {source.name} has a label{' and is complete' * self.drop_incomplete}")
        # Cut to the same rows, however the source was chunked.
        last = np.sort(keys)[:FITTED_ROWS][-1]
        whole = {
            name: pa.chunked_array([one for part in parts for one in part[name].chunks], own.type)
            for name, own in parts[0].items()
        }
        return whole, _rows_where(pa.concat_tables(kept), keys <= last)

    def _fit_encoder(
        self, sample: pa.Table, columns: Columns, kind: Kind, classes: list[Label], apart: Any, source: TableSource
    ) -> Encoder:
        layout = sample.column_names[:-1]
        self.check_layout(layout, source.name)
        if kind == "numbers" and any(map(is_text, columns.values())):
            # The other columns may show what a comma means in the targets.
            codes = column_indices(layout, [*self.ignore, *self._fitting["categorical"]])
            own = (index for index in range(len(layout)) if index not in codes and is_text(sample.column(index)))
            source.cells.numbers({layout[index]: sample.column(index) for index in own})
        known = self.reader.read(columns, source.cells, kind, classes, source.name, dropped := Counter[str]())
        if not known.usable.any():
            raise _nothing_usable(source, dropped)
        numbers, known = np.flatnonzero(known.usable), known.of(known.usable)
        training = numbers[self.partition(known.labels, apart, None, known.groups)["train"]]
        sample = _rows_where(sample, np.isin(sample[_ROW].to_numpy(), training))
        labels = splitting.strata(known.labels[np.searchsorted(numbers, sample[_ROW].to_numpy())])
        fitter = self.column_fitter(kind, len(layout), len(sample), len(numbers), source.writing.header)
        fitted = fitter.fit(sample.select(self.feature_indices(layout)), labels, source.cells)
        self.note_columns(fitter.notes)
        self.left_out = fitter.left_out
        encoder = TableEncoder(
            fitted, *self.saved_layout(layout, self.reader.targets, [column.name for column in fitted])
        )
        self.notes.append(f"{len(fitted)} columns give {encoder.out_features:,} bits.")
        return encoder

    def check_layout(self, layout: list[str], where: str) -> None:
        if twice := [name for name, count in Counter(layout).items() if count > 1]:
            raise ValueError(f"{where} has several columns called {listing(twice)}; give them different names")
        column_indices(layout, self.ignore)

    def column_fitter(self, kind: Kind, columns: int, sampled: int, rows: int, has_header: bool) -> ColumnFitter:
        bins = self._fitting["bins"] or default_bins(self._fitting["binning"], columns, sampled, kind)
        options: dict[str, Any] = self._fitting | {"bins": bins}
        return ColumnFitter(**options, rows=rows, has_header=has_header)

    def note_columns(self, notes: dict[str, str]) -> None:
        width = min(max(map(len, notes)), 40)
        self.notes += [f"  {printable(name):{width}}  {note}" for name, note in notes.items()]

    def saved_layout(self, layout: list[str], targets: list[str], read: list[str]) -> tuple[list[str | None], Any]:
        """The `layout` and the `target` of an encoding that reads these columns."""
        targets = [layout[index] for index in column_indices(layout, targets)]
        named = {*targets, *read}
        return [name if name in named else None for name in layout], targets[0] if len(targets) == 1 else targets

    def _encode(
        self, source: TableSource, encoding: TableEncoding, kind: Kind, classes: list[Label], needs_all: bool = False
    ) -> tuple[Split, np.ndarray]:
        """Its rows, and which of the source's they are."""
        parts, masks, dropped = [], [], Counter[str]()
        for chunk, columns, kept in self._labelled(source, dropped, needs_all):
            rows, values = encode_table(encoding, chunk, source.cells, with_values=True)
            known = self.reader.read(columns, source.cells, kind, classes, source.name, dropped)
            masks.append(kept.copy())
            masks[-1][kept] = known.usable
            if known.usable.any():
                used = slice(None) if known.usable.all() else known.usable
                _, labels, *others = known.of(used)
                parts.append((np.ascontiguousarray(rows[used]), labels, row_hashes(values[used], labels), *others))
        if not parts:
            raise _nothing_usable(source, dropped)
        self.omissions += [
            f"{count:,} rows of {source.name} {why}, and are left out." for why, count in (+dropped).items()
        ]
        arrays = (None if own[0] is None else np.concatenate(own) for own in zip(*parts, strict=True))
        return Split.whole(*arrays), np.concatenate(masks)

    def raw_rows(self) -> RawTable:
        import pandas as pd

        encoding: Any = self.encoder.encoding
        if not isinstance(frame := self.path, pd.DataFrame):
            return RawTable(encoding, None, [], self._used)
        inputs = self.feature_indices(names := to_arrow(frame.head(0)).column_names)
        return RawTable(encoding, frame.iloc[:, inputs], [names[index] for index in inputs], self._used)

    def encoder_settings(self) -> dict[str, Any]:
        read = {
            plain_name(self.encoder.encoding.feature_name(index)) for index in range(self.encoder.encoding.features)
        }
        choices = {"target": self.target, "drop_incomplete": self.drop_incomplete, **self._fitting}
        choices |= {"weight": self.reader.weight, "group": self.reader.group}
        if choices["binning"] != "mixed":
            choices["bins"] = choices["bins"] or DEFAULT_BINS
        for option in ("categorical", "keep"):
            choices[option] = [name for name in choices[option] if plain_name(name) in read]
        choices["thresholds"] = {
            name: values for name, values in choices["thresholds"].items() if plain_name(name) in read
        }
        return {name: value for name, value in choices.items() if value}
