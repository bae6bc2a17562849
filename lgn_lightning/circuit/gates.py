"""The 16 two-input gates.

A gate's number is its truth table for ab = 00, 01, 10, 11, most significant bit first.
"""

import numpy as np

NAMES = (
    "FALSE", "AND", "A AND NOT B", "A", "B AND NOT A", "B", "XOR", "OR",
    "NOR", "XNOR", "NOT B", "A OR NOT B", "NOT A", "B OR NOT A", "NAND", "TRUE",
)  # fmt: skip
AND, A, B, XOR, OR = 1, 3, 5, 6, 7

TRUTH = (np.arange(16)[:, None] >> np.arange(3, -1, -1) & 1).astype(bool)
"""`TRUTH[gate, 2 * a + b]` is the gate's output."""
