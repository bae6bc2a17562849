"""The DataModule for a sensor's streams."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa

from ..circuit import Label
from ..circuit.encodings import SensorEncoding
from ..circuit.encodings.sensor import MOST_CHANNELS
from ..circuit.features import MOST_WINDOW, default_bank, measure
from ..circuit.head import Kind
from ..common.checks import whole_number
from ..common.text import counted, listing
from ..nn import Encoder, SensorEncoder
from ..readers.cells import Cells
from ..readers.frames import column_indices
from ..readers.recordings import Stream, Windows, cut, recording_splits
from . import splitting
from .batches import Split
from .channels import find_channels, find_clock, scaled_channel
from .module import Loaded
from .seen import row_hashes
from .tables import FITTED_ROWS, TableDataModule
from .targets import Annotations, Columns

_DEFAULT_WINDOW, _SAMPLE_READINGS = 128, 2**20
_BLOCKS, _OVERLAPS_PER_BLOCK = 50, 8


class SensorDataModule(TableDataModule):
    """Windows of readings, as their integer features. It takes the options of `TableDataModule` too.

    Its `path` may also be a folder with one recording in each file. A file without the target column has its folder's
    name for a label.

    Args:
        sequence: The column that names each recording.
        window: The readings in a window. By default 128.
        stride: From the start of one to the next. By default half a window.
        channels: The columns of readings. By default, all with numbers that vary like a sensor's.
        time: The column whose jumps are gaps. By default one of dates, or with a name such as `time`.

    Attributes:
        sample_windows: Some int16 windows of each file, to check the exports on.
    """

    def __init__(
        self,
        path: Any,
        target: list[str] | str,
        sequence: str | None = None,
        window: int | None = None,
        stride: int | None = None,
        channels: list[str] | None = None,
        time: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path=path, target=target, **options)
        self.sequence, self.channels, self.time = sequence, channels, time
        self.window = window if window is None else whole_number("window", window, 2, MOST_WINDOW)
        self.stride = stride if stride is None else whole_number("stride", stride, most=2**24)
        self.sample_windows: list[np.ndarray] = []
        if self._fitting["categorical"] or self.drop_incomplete:
            raise ValueError("`categorical` and `drop_incomplete` are for tables: a sensor's channels are numbers")
        if self.teacher:
            raise ValueError("a teacher is for tables, images and bits, not for a sensor's windows")

    splits_of = staticmethod(recording_splits)

    def load(self, encoder: Encoder | None, classes: list[Label] | None) -> Loaded:
        how: Any = encoder and encoder.encoding
        if how and not isinstance(how, SensorEncoding):
            raise ValueError(f"the model takes {encoder}, not a sensor's windows")
        if how and (self.window or how.window, self.stride or how.stride) != (how.window, how.stride):
            raise ValueError(f"the model has a window of {how.window} and a stride of {how.stride}")
        found, kind, files, self.sample_windows = self.sources(), self.wanted_kind, {}, []
        for name in sorted(found, key=lambda name: name != "train"):
            trains = name == "train" and not self._scores_only
            stream, begins = self._stream(found[name], encoder and encoder.encoding, trains)
            how = how or self._cutting(stream, begins)
            columns = self._targets(stream, trains)
            kind = kind or self.reader.kind(columns, stream.source.cells)
            classes = classes or self.reader.classes(columns, stream.source.cells, kind)
            windows, known = self._windows(stream, cut(stream, begins, how), how, columns, kind, classes, name)
            values = measure(how.bank, windows.view(how.window), windows.starts)
            if encoder is None:
                encoder, values = self._fitted(values, known, kind, found.keys() - {"train"}, stream, how)
                how = encoder.encoding
            hashes = row_hashes(values.astype(np.float32), known.labels)
            files[name] = Split.whole(how.from_features(values), known.labels, hashes, known.weights, known.groups)
            some = windows.starts[:: len(windows.starts) * how.window * len(how.channels) // _SAMPLE_READINGS + 1]
            self.sample_windows.append(windows.view(how.window)[some])
        assert encoder and classes and kind
        return Loaded(encoder, classes, files, kind)

    def _stream(self, given: Any, trained: Any, trains: bool) -> tuple[Stream, np.ndarray]:
        # A folder may name the label, so its files need not.
        is_folder = isinstance(given, str | Path) and Path(given).expanduser().is_dir()
        wanted = [one.name for one in trained.channels] if trained else [] if is_folder else self.reader.targets
        stream, named = Stream.read(given, self.format, wanted, trained), self._named()
        if trains:
            stream.columns([*named, *filter(None, [self.time])])
        window = trained.window if trained else self.window or _DEFAULT_WINDOW
        return stream.recordings(list(dict.fromkeys([*named, *(trained.sequence if trained else ())])), window)

    def _named(self) -> list[str]:
        return list(dict.fromkeys(name for name in (self.sequence, self.reader.group) if name is not None))

    def _targets(self, stream: Stream, needs_all: bool) -> Columns:
        table, (first, *others) = stream.table, self.reader.targets
        if len(stream.files) > 1 and not (others or stream.has(first)):
            folders = [path.parent.name for path in stream.files]
            if len(set(folders)) > 1 or not needs_all:
                table = table.append_column(first, pa.array(folders).take(stream.file_of))
        try:
            return self.reader.columns(table, needs_all)
        except ValueError as error:
            raise ValueError(f"{stream.name}: {error}") from None

    def _cutting(self, stream: Stream, begins: np.ndarray) -> Any:
        """The settings of an encoding, before its thresholds are known."""
        layout, window = stream.table.column_names, self.window or _DEFAULT_WINDOW
        self.check_layout(layout, stream.name)

        def spelled(names: list[str]) -> list[str]:
            return [layout[index] for index in column_indices(layout, names)]

        given, sequence = spelled(self.channels or []), spelled(self._named())
        others = [name for index in self.feature_indices(layout) if (name := layout[index]) not in sequence]
        if taken := [name for name in given if name not in others]:
            raise ValueError(f"{listing(taken)} cannot be a channel, since it has another part to play")
        clock = (
            spelled([self.time])[0]
            if self.time
            else find_clock(stream, [one for one in others if one not in given], begins)
        )
        notes, kept = {clock: "the time"} if clock else {}, spelled(self._fitting["keep"])
        objections = {} if given else find_channels(stream, [one for one in others if one != clock], begins, window)
        self.left_out = {
            name: f"{why}; --data.channels names the channels"
            for name, why in objections.items()
            if why and name not in kept
        }
        if not (names := given or [name for name in objections if name not in self.left_out]):
            raise ValueError(f"{stream.name} has no column of readings: {listing(list(objections.items()))}")
        whole_number("the number of channels", len(names), most=MOST_CHANNELS)
        finite = (values[np.isfinite(values)] for values in stream.values(names))
        channels = [
            scaled_channel(name, np.resize(own, len(own) or 1)) for name, own in zip(names, finite, strict=True)
        ]
        notes |= {one.name: f"a channel, read as int16: {one.formula}" for one in channels}
        self.note_columns(notes | {name: f"left out: {objections[name]}" for name in self.left_out})
        settings = {"window": window, "stride": self.stride or window // 2, "sequence": sequence, "time": clock}
        return SimpleNamespace(**settings, channels=channels, bank=default_bank(window, len(channels)))

    def _windows(
        self, stream: Stream, windows: Windows, how: Any, columns: Columns, kind: Kind, classes: list[Label], split: str
    ) -> tuple[Windows, Annotations]:
        """Those that can be used. Each takes the labels, the weight and the group of its last reading."""
        known = self.reader.read(columns, stream.source.cells, kind, classes, stream.name, Counter())
        starts, ends = windows.starts, windows.starts + how.window - 1

        def anywhere(rows: np.ndarray, skipped: int = 0) -> np.ndarray:
            before = np.append(0, rows.cumsum())
            return before[ends + 1] > before[starts + skipped]

        is_unusable = ~known.usable[ends] if kind == "numbers" else anywhere(~known.usable)
        faults = {"without a label, a weight or a group": is_unusable}
        if kind != "numbers":
            labels = known.labels.reshape(len(known.labels), -1)
            faults["with two labels"] = anywhere((labels != np.roll(labels, 1, 0)).any(1), 1)
        known = known.of(ends)
        if known.groups is None:
            blocks, straddles = _blocks(windows.spans, -(-how.window // how.stride) - 1, split == "train")
            faults["on the edge between two blocks of a long recording"] = straddles
            # Another file's blocks are other groups.
            known = known._replace(groups=4 * blocks.astype(np.uint64) + ["train", "validation", "test"].index(split))
        usable, gaps = np.ones(len(starts), bool), windows.counts["gap"]
        said = [counted(gaps, "gap")] if gaps else []
        if short := windows.counts["short"]:
            said.append(f"{counted(short, 'recording')} shorter than a window of {how.window}, left out")
        for why, is_faulty in faults.items():
            if count := int((usable & is_faulty).sum()):
                said.append(f"{counted(count, 'window')} {why}, left out")
            usable &= ~is_faulty
        if not usable.any():
            raise ValueError(f"{stream.name} gives no window: it has {'; '.join(said)}")
        self.omissions.append(f"{stream.name}: {'; '.join([counted(int(usable.sum()), 'window'), *said])}.")
        return windows._replace(starts=starts[usable]), known.of(usable)

    def _fitted(
        self, values: np.ndarray, known: Annotations, kind: Kind, apart: Any, stream: Stream, how: Any
    ) -> tuple[Encoder, np.ndarray]:
        """With the values of those features that vary."""
        training = self.partition(known.labels, apart, None, known.groups)["train"]
        training, channels = training[:: len(training) // FITTED_ROWS + 1], [one.name for one in how.channels]
        places = {feature.name(channels): place for place, feature in enumerate(how.bank)}
        fitter = replace(self.column_fitter(kind, len(places), len(training), len(values), False), keep=list(places))
        table = pa.table({name: values[training, place] for name, place in places.items()})
        columns = fitter.fit(table, splitting.strata(known.labels[training]), Cells())
        kept = [places[column.name] for column in columns]
        bank = [how.bank[place] for place in kept]
        columns = [
            replace(one, span=own.span(how.window), may_be_code=False) for one, own in zip(columns, bank, strict=True)
        ]
        layout = stream.table.column_names
        targets = [name for name in self.reader.targets if stream.has(name)]
        layout, target = self.saved_layout(layout, targets, [*channels, *how.sequence, how.time])
        encoder = SensorEncoder(columns, layout, target, stream.source.writing, **vars(how) | {"bank": bank})
        self.notes.append(
            f"{len(columns)} features of {counted(len(channels), 'channel')} give {encoder.out_features:,} bits."
        )
        return encoder, values[:, kept]

    def encoder_settings(self) -> dict[str, Any]:
        encoding: Any = self.encoder.encoding
        own = {"sequence": self.sequence, "channels": self.channels, "time": self.time}
        cutting = {"window": encoding.window, "stride": encoding.stride}
        return super().encoder_settings() | {name: value for name, value in own.items() if value} | cutting


def _blocks(spans: np.ndarray, overlap: int, cuts_long_ones: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each window, its block, which no split divides, and whether it overlaps the next block.

    A block is a recording, or a part of one so long that holding it out whole would take too much.
    """
    sizes, places = np.bincount(spans)[spans], np.arange(len(spans)) - np.searchsorted(spans, spans)
    size = max(len(spans) // _BLOCKS, _OVERLAPS_PER_BLOCK * overlap, 1)
    count = np.maximum(sizes // size, 1) if cuts_long_ones else np.ones_like(sizes)
    own, later = places * count // sizes, np.minimum(places + overlap, sizes - 1) * count // sizes
    return ((places == 0) | (np.diff(own, prepend=0) != 0)).cumsum(), own != later
