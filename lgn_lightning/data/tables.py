"""The DataModule for tables."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from ..checks import one_of, whole_number
from ..circuit import Label
from ..circuit.encodings import TableEncoding
from ..circuit.encodings.frames import column_indices, listing, numbered_columns
from ..circuit.encodings.table import MOST_LEVELS
from ..circuit.explain.rules import printable
from ..nn import Encoder, TableEncoder
from .batches import Split
from .binning import Binning
from .columns import ColumnFitter
from .labels import MOST_CLASSES, LabelReader
from .module import LogicDataModule
from .sources import is_hub_id
from .table_sources import TableFormat, TableSource, table_splits

_FITTED_ROWS = 2**17
_ROW = "\0row"


class TableDataModule(LogicDataModule):
    """A table of numbers, dates and categories. It is read in chunks, and kept as one byte per cell.

    Args:
        path: A CSV, TSV or Parquet file, a URL, a Hub id, or a data frame.
        target: The column of labels.
        test_path: Separate test rows, in the same forms.
        subset: A Hub data set's configuration.
        ignore: Columns to leave out.
        categorical: Columns whose numbers are codes.
        label_map: Other spellings of labels, and the class that each means.
        drop_incomplete: Leave out rows with a missing value, as the papers do.
        bins: The most thresholds per number or date.
        binning: Where they go: where they separate the "labels", at "quantile"s, or "uniform"ly.
        thresholds: Explicit thresholds, by column.
        one_hot: One bit per interval, in place of a thermometer code.
        max_categories: The most bits per column of categories. The commonest get them.
        header: Whether a row holds the column names.
        columns: The names, for a file without a header. By default they are column0, column1 and so on.
        separator: Needed only where it is not a comma, a semicolon, a tab or a bar.
        decimal: The decimal mark, where the file leaves it open.
        day_first: Whether 01/02/2024 is in February, where the file leaves it open.
        missing: Further cell texts that mean "no value". Empty cells and `?` always do.
        encoding: Of a text file: utf-8, utf-16 or latin-1.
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
        bins: int = 16,
        binning: Binning = "labels",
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
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.path, self.target, self.test_path, self.subset = path, str(target), test_path, subset
        self.ignore, self.label_map, self.drop_incomplete = ignore or [], label_map, drop_incomplete
        self.format = TableFormat(header, columns, separator, decimal, day_first, missing or (), encoding)
        self._fitting: dict[str, Any] = {
            "bins": whole_number("bins", bins, most=MOST_LEVELS - 1),
            "binning": one_of("binning", binning, get_args(Binning)),
            "one_hot": one_hot,
            "max_categories": whole_number("max_categories", max_categories, most=MOST_LEVELS),
            "categorical": categorical or [],
            "thresholds": thresholds or {},
        }
        self.hub_id = path if is_hub_id(path) else None

    def load(self, encoder: Encoder | None, classes: list[Label] | None) -> dict[str, Split]:
        if encoder and not isinstance(encoder.encoding, TableEncoding):
            raise ValueError(f"the model takes {encoder}, not a table")
        found = table_splits(self.path, self.subset)
        if self.test_path is not None:
            others = table_splits(self.test_path, self.subset)
            found["test"] = others.get("test", others["train"])
        sources = {name: TableSource(source, self.format, numbered_columns) for name, source in found.items()}
        train = sources.pop("train")

        # The first pass reads the labels and keeps a sample; only then is it known which rows may shape the encoder.
        spellings, which, sample = self._survey(train)
        reader = LabelReader(self.label_map)
        counts = zip(spellings, np.bincount(which), strict=True)
        self.classes = classes or reader.classes(counts, f"column {self.target!r}")
        labels = reader.indices(spellings, self.classes, train.name)[which]
        parts = self.partition(labels, sources)
        self.encoder = encoder or self._fit_encoder(sample, labels, parts["train"], train)

        everything = self._encode(train)
        splits = {name: everything.subset(positions) for name, positions in parts.items()}
        for name, source in sources.items():
            # A separate file is likely to be written as the training file was.
            source.cells.likely_decimal, source.cells.likely_day_first = train.cells.decimal, train.cells.day_first
            splits[name] = self._encode(source)
        return splits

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
        return sorted(set(range(len(names))) - set(column_indices(names, [self.target, *self.ignore])))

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
            kept.append(chunk.append_column(_ROW, [np.arange(rows, rows + len(chunk))]).filter(drawn <= bar))
            keys, rows = np.append(keys, drawn[drawn <= bar]), rows + len(chunk)
            if len(keys) > 2 * _FITTED_ROWS:
                bar = np.partition(keys, _FITTED_ROWS)[_FITTED_ROWS]
                kept, keys = [pa.concat_tables(kept).filter(keys <= bar)], keys[keys <= bar]
        # Cut to the same rows, however the source was chunked.
        sample = pa.concat_tables(kept).take(np.sort(np.argsort(keys)[:_FITTED_ROWS]))
        return list(spellings), np.concatenate(which), sample

    def _fit_encoder(self, sample: pa.Table, labels: np.ndarray, training: np.ndarray, source: TableSource) -> Encoder:
        sample = sample.filter(np.isin(sample[_ROW].to_numpy(), training))
        layout = sample.column_names[:-1]
        if twice := [name for name, count in Counter(layout).items() if count > 1]:
            raise ValueError(f"{source.name} has several columns called {listing(twice)}; give them different names")
        fitter = ColumnFitter(**self._fitting)
        columns = fitter.fit(
            sample.select(self._feature_indices(layout)), labels[sample[_ROW].to_numpy()], source.cells
        )
        width = min(max(map(len, fitter.notes)), 40)
        self.notes += [f"  {printable(name):{width}}  {note}" for name, note in fitter.notes.items()]
        encoder = TableEncoder(columns, layout, layout[column_indices(layout, [self.target])[0]])
        self.notes.append(f"{len(columns)} columns give {encoder.out_features:,} bits.")
        return encoder

    def _encode(self, source: TableSource) -> Split:
        encoding: Any = self.encoder.encoding
        reader, rows, classes = LabelReader(self.label_map), [], []
        for chunk, labels in self._labelled(source):
            classes.append(
                reader.indices(labels.dictionary.to_pylist(), self.classes, source.name)[labels.indices.to_numpy()]
            )
            rows.append(encoding.prepare(chunk, source.cells))
        return Split.whole(torch.cat(rows), np.concatenate(classes))

    def recipe(self) -> dict[str, Any]:
        choices = {
            "target": self.target,
            "ignore": self.ignore,
            "drop_incomplete": self.drop_incomplete,
            **self._fitting,
        }
        return {**super().recipe(), **{name: value for name, value in choices.items() if value}}
