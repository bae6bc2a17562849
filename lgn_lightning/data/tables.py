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
from ..common.checks import one_of, whole_number
from ..common.text import listing, printable
from ..nn import Encoder, TableEncoder
from ..readers.encode import encode_table
from ..readers.frames import column_indices, find_column, plain_name
from ..readers.labels import MOST_CLASSES, LabelReader
from ..readers.sources import is_hub_id
from ..readers.tables import TableFormat, TableSource, table_splits
from .batches import Split
from .binning import DEFAULT_BINS, Binning, default_bins
from .columns import ColumnFitter
from .module import Loaded, LogicDataModule
from .roles import looks_like_quantity
from .seen import row_hashes

_FITTED_ROWS = 2**17
_ROW = "\0row"


def _rows_where(table: pa.Table, wanted: np.ndarray) -> pa.Table:
    return table if wanted.all() else table.filter(wanted)


class TableDataModule(LogicDataModule):
    """A table of numbers, dates and categories. It is read in chunks, and kept as one byte per cell.

    Args:
        path: A CSV, TSV, xlsx, JSON Lines or Parquet file, a URL, a Hub id, `-` for standard input, or a data frame.
        target: The column of labels.
        test_path: Separate test rows, in the same forms.
        subset: A Hub data set's configuration.
        ignore: Columns to leave out.
        categorical: Columns whose numbers are codes.
        label_map: Other spellings of labels, and the class that each means.
        drop_incomplete: Leave out rows with a missing value, as the papers do.
        bins: The most thresholds per number or date. By default 16, or if they are mixed, up to 63.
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
    """

    def __init__(
        self,
        path: Any,
        target: str,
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
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.path, self.target, self.test_path, self.subset = path, str(target), test_path, subset
        self.ignore, self.label_map, self.drop_incomplete = ignore or [], label_map, drop_incomplete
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

    def load(self, encoder: Encoder | None, classes: list[Label] | None) -> Loaded:
        trained: Any = encoder and encoder.encoding
        if trained and not isinstance(trained, TableEncoding):
            raise ValueError(f"the model takes {encoder}, not a table")
        found = table_splits(self.path, self.subset)
        if self.test_path is not None:
            others = table_splits(self.test_path, self.subset)
            found["test"] = others.get("test", others["train"])
        elif "test" in found and self._is_unlabelled(found["test"]):
            del found["test"]  # a competition's hidden labels
        train = TableSource(found.pop("train"), self.format, [self.target], trained)
        if not (encoder and classes):
            # The first pass reads the labels and keeps a sample; only then is it known which rows may fit the encoder.
            spellings, which, sample = self._survey(train)
            classes = classes or self._classes(spellings, np.bincount(which))
            labels = LabelReader(self.label_map).indices(spellings, classes, train.name)[which]
            encoder = encoder or self._fit_encoder(sample, labels, self.partition(labels, found)["train"], train)
        encoding: Any = encoder.encoding
        files = {"train": self._encode(train, encoding, classes)}
        if not trained:
            # Only now has every row had its say.
            encoder.encoding = encoding = replace(encoding, writing=train.writing)
        for name, source in found.items():
            files[name] = self._encode(TableSource(source, self.format, [self.target], encoding), encoding, classes)
        return Loaded(encoder, classes, files)

    def _is_unlabelled(self, table: Any) -> bool:
        source = TableSource(table, self.format, [self.target])
        for chunk in source:
            if (index := find_column(chunk.column_names, self.target)) is not None:
                labels = source.cells.text(chunk.column(index))
                if pc.any(pc.not_equal(labels, "-1")).as_py():
                    return False
        return True

    def _classes(self, spellings: list[Any], counts: np.ndarray) -> list[Label]:
        classes = LabelReader(self.label_map).classes(zip(spellings, counts, strict=True), f"column {self.target!r}")
        if self.task is None and looks_like_quantity(classes, int(counts.sum())):
            raise ValueError(
                f"column {self.target!r} holds {len(classes)} different numbers, such as {listing(classes, 3)}. That "
                "looks like a quantity, and there is no regression: cut it into ranges first. If they are classes, "
                "say so with --task classification, or task='classification' in Python."
            )
        return classes

    def _labelled(self, source: TableSource, quietly: bool = False) -> Iterator[tuple[pa.Table, pa.DictionaryArray]]:
        """The chunks without the rows that are left out, each with its labels."""
        dropped: Counter[str] = Counter()
        for chunk in source:
            try:
                labels = chunk.column(column_indices(chunk.column_names, [self.target])[0])
            except ValueError as error:
                raise ValueError(
                    f"{source.name}: {error}. If it has no header, say so with the `header` option."
                ) from None
            text = source.cells.text(labels)
            typed = pa.types.is_integer(labels.type) or pa.types.is_floating(labels.type) or labels.type == pa.bool_()
            keep = text.is_valid()
            dropped["have no label"] += text.null_count
            if self.drop_incomplete:
                for index in self._feature_indices(chunk.column_names):
                    keep = pc.and_(keep, source.cells.text(chunk.column(index)).is_valid())
                dropped["are incomplete"] += len(chunk) - pc.sum(keep).as_py() - text.null_count
            labels = labels if typed else text
            if not pc.all(keep).as_py():
                chunk, labels = chunk.filter(keep), labels.filter(keep)
            yield chunk, labels.combine_chunks().dictionary_encode()
        if not quietly:
            self.notes += [
                f"{count:,} rows of {source.name} {why}, and are left out." for why, count in dropped.items() if count
            ]

    def _feature_indices(self, names: list[str]) -> list[int]:
        # A later file need not have the ignored columns.
        ignored = {find_column(names, name) for name in self.ignore}
        return sorted(set(range(len(names))) - ignored - set(column_indices(names, [self.target])))

    def _survey(self, source: TableSource) -> tuple[list[Any], np.ndarray, pa.Table]:
        """The distinct labels, each row's index among them, and a uniform sample of rows with their numbers."""
        generator = np.random.default_rng(self.split_seed)
        spellings: dict[Any, int] = {}
        which, kept, keys, rows, bar = [], [], np.empty(0), 0, 1.0
        for chunk, labels in self._labelled(source, quietly=True):
            indices = [spellings.setdefault(label, len(spellings)) for label in labels.dictionary.to_pylist()]
            if len(spellings) > 4 * MOST_CLASSES:
                LabelReader().classes(spellings.items(), f"column {self.target!r}")
            which.append(np.array(indices, np.int32)[labels.indices.to_numpy()])
            drawn = generator.random(len(chunk))
            kept.append(_rows_where(chunk.append_column(_ROW, [np.arange(rows, rows + len(chunk))]), drawn <= bar))
            keys, rows = np.append(keys, drawn[drawn <= bar]), rows + len(chunk)
            if len(keys) > 2 * _FITTED_ROWS:
                bar = np.partition(keys, _FITTED_ROWS)[_FITTED_ROWS]
                kept, keys = [pa.concat_tables(kept).filter(keys <= bar)], keys[keys <= bar]
        if not rows:
            raise ValueError(f"no row of {source.name} has a label{' and is complete' * self.drop_incomplete}")
        # Cut to the same rows, however the source was chunked.
        last = np.sort(keys)[:_FITTED_ROWS][-1]
        sample = _rows_where(pa.concat_tables(kept), keys <= last)
        return list(spellings), np.concatenate(which), sample

    def _fit_encoder(self, sample: pa.Table, labels: np.ndarray, training: np.ndarray, source: TableSource) -> Encoder:
        sample = _rows_where(sample, np.isin(sample[_ROW].to_numpy(), training))
        layout = sample.column_names[:-1]
        if twice := [name for name, count in Counter(layout).items() if count > 1]:
            raise ValueError(f"{source.name} has several columns called {listing(twice)}; give them different names")
        column_indices(layout, self.ignore)
        bins = self._fitting["bins"] or default_bins(self._fitting["binning"], len(layout), len(sample))
        options: dict[str, Any] = self._fitting | {"bins": bins}
        fitter = ColumnFitter(**options, rows=len(labels), has_header=source.writing.header)
        columns = fitter.fit(
            sample.select(self._feature_indices(layout)), labels[sample[_ROW].to_numpy()], source.cells
        )
        width = min(max(map(len, fitter.notes)), 40)
        self.notes += [f"  {printable(name):{width}}  {note}" for name, note in fitter.notes.items()]
        self.left_out = fitter.left_out
        target = layout[column_indices(layout, [self.target])[0]]
        read = {target, *(column.name for column in columns)}
        encoder = TableEncoder(columns, [name if name in read else None for name in layout], target)
        self.notes.append(f"{len(columns)} columns give {encoder.out_features:,} bits.")
        return encoder

    def _encode(self, source: TableSource, encoding: TableEncoding, classes: list[Label]) -> Split:
        reader, parts = LabelReader(self.label_map), []
        for chunk, labels in self._labelled(source):
            indices = reader.indices(labels.dictionary.to_pylist(), classes, source.name)[labels.indices.to_numpy()]
            rows, values = encode_table(encoding, chunk, source.cells, with_values=True)
            parts.append((np.ascontiguousarray(rows), indices, row_hashes(values, indices)))
        if not any(len(rows) for rows, _, _ in parts):
            raise ValueError(f"no row of {source.name} has a label")
        return Split.whole(*map(np.concatenate, zip(*parts, strict=True)))

    def encoder_settings(self) -> dict[str, Any]:
        read = {
            plain_name(self.encoder.encoding.feature_name(index)) for index in range(self.encoder.encoding.features)
        }
        choices = {"target": self.target, "drop_incomplete": self.drop_incomplete, **self._fitting}
        if choices["binning"] != "mixed":
            choices["bins"] = choices["bins"] or DEFAULT_BINS
        for option in ("categorical", "keep"):
            choices[option] = [name for name in choices[option] if plain_name(name) in read]
        choices["thresholds"] = {
            name: values for name, values in choices["thresholds"].items() if plain_name(name) in read
        }
        return {name: value for name, value in choices.items() if value}
