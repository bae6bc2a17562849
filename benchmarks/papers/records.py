"""The figures of each finished row. The published ones are kept in a file, since no one machine trains them all."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

PUBLISHED = Path(__file__).with_name("records.json")
_CLOSE_ENOUGH = 0.3


@dataclass
class Record:
    """One method on one experiment, as means over its seeds.

    Attributes:
        accuracy, deviation: In percent.
        sizes: Of the circuit, as in metrics.json. A baseline has none.
        nanoseconds: By variant, of the first seed's circuit.
        differs: By method, the stars of a test of the two circuits' times, if they were timed together.
    """

    accuracy: float
    deviation: float
    seeds: int
    steps: float
    cpu_seconds: float
    machine: str
    sizes: dict[str, float] = field(default_factory=dict)
    nanoseconds: dict[str, float] = field(default_factory=dict)
    differs: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, reports: Sequence[dict[str, Any]]) -> Self:
        scores = [100 * one for report in reports for one in report.get("accuracies", [report["test"]["accuracy"]])]
        names = ("gates_trained", "paper_bytes", "gates_kept", "program_bytes") if "circuit" in reports[0] else ()
        return cls(
            round(statistics.mean(scores), 2),
            round(statistics.stdev(scores), 2) if len(scores) > 1 else 0,
            len(scores),
            round(statistics.mean(report["training"]["steps"] for report in reports)),
            round(statistics.mean(report["cpu_seconds"] for report in reports)),
            reports[0]["training"]["machine"],
            {name: round(statistics.mean(report["circuit"][name] for report in reports)) for name in names},
        )

    def reaches(self, published: float) -> bool:
        """Within 0.3 points, or two standard errors."""
        return round(published - self.accuracy, 2) <= max(_CLOSE_ENOUGH, 2 * self.deviation / math.sqrt(self.seeds))


Records = dict[str, dict[str, Record]]
"""By experiment and method."""


def read_records(path: Path = PUBLISHED) -> Records:
    records: Records = {}
    for name, fields in json.loads(path.read_text()).items():
        experiment, method = name.split("/")
        records.setdefault(experiment, {})[method] = Record(**fields)
    return records


def write_records(records: Records, path: Path = PUBLISHED) -> None:
    lines = (
        f' "{experiment}/{method}": {json.dumps(asdict(record))}'
        for experiment, own in records.items()
        for method, record in own.items()
    )
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
