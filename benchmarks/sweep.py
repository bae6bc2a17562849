"""Training steps and inference on shapes that nothing was tuned to, beside eager torchlogix."""

from functools import partial
from typing import Any

import torch

from lgn_lightning import Circuit

from .measure import announce, markdown, seconds_per_call
from .training import ours, peer, stepper

# depth, width, batch
SHAPES = [
    (3, 10, 100), (3, 250, 1), (3, 250, 4096), (30, 250, 257),
    (3, 10_010, 1), (3, 10_010, 100), (3, 10_010, 257), (3, 10_010, 4096), (30, 10_010, 100),
    (3, 1_000_000, 1), (3, 1_000_000, 32),
]  # fmt: skip


def main() -> None:
    announce()
    rows = []
    for depth, width, batch in SHAPES:
        # torchlogix refuses a layer too narrow to read all its inputs.
        inputs = min(784, 2 * width)
        network = ours(depth, width, inputs=inputs)
        calls: dict[str, Any] = {
            "theirs": stepper(peer(depth, width, inputs=inputs), batch, "cpu", inputs=inputs),
            "ours": stepper(network, batch, "cpu", inputs=inputs),
            "votes": partial(Circuit.from_module(network).votes, torch.rand(batch, inputs) < 0.5),
        }
        theirs, own, votes = seconds_per_call(
            calls, rounds=1 if depth * width * batch > 10**7 else 3, burst=0.05
        ).values()
        rows.append(
            (
                f"{depth} × {width:,}",
                f"{batch:,}",
                f"{1e3 * theirs:,.1f}",
                f"{1e3 * own:,.2f}",
                f"{theirs / own:.1f}×",
                f"{1e6 * votes:,.0f}",
            )
        )
    print(markdown(["Network", "Batch", "torchlogix, ms a step", "Ours", "Speed-up", "`votes`, µs a batch"], rows))


if __name__ == "__main__":
    main()
