"""Each T-norm's 16 gates, as coefficients of a small basis."""

from typing import Literal

import numpy as np

TNorm = Literal["product", "zadeh", "lukasiewicz"]


def _relaxation(one: np.ndarray, a: np.ndarray, b: np.ndarray, *terms: np.ndarray) -> np.ndarray:
    """All 16 gates from AND, A AND NOT B, B AND NOT A, XOR and NOR. Gate 15 - g is the complement of gate g."""
    both, only_a, only_b, differ, neither = terms
    first_half = np.stack([0 * one, both, only_a, a, only_b, b, differ, one - neither])
    return np.concatenate([first_half, one - first_half[::-1]]).astype(np.float32)


def _product() -> np.ndarray:
    one, a, b, ab = np.eye(4)
    return _relaxation(one, a, b, ab, a - ab, b - ab, a + b - 2 * ab, one - a - b + ab)


def _kinked() -> dict[str, np.ndarray]:
    # over = relu(a + b - 1), under = relu(1 - a - b), a_leads = relu(a - b), b_leads = relu(b - a), and relu'(0) = 0.
    # Of the equal ways to write a gate, these give the paper's gradient on a kink: zero for Łukasiewicz's AND, and
    # all of it to `a` for Zadeh's min.
    one, a, b, over, under, a_leads, b_leads = np.eye(7)
    return {
        "zadeh": _relaxation(one, a, b, a - a_leads, a - over, one - a - under, a - over + b_leads, one - a - b_leads),
        "lukasiewicz": _relaxation(one, a, b, over, a_leads, b_leads, a_leads + b_leads, under),
    }


COEFFICIENTS = {"product": _product(), **_kinked()}
"""Per T-norm, [16, terms]: each gate in the basis that `ops/gate_algebra.h` evaluates."""
