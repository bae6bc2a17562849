"""What held-out rows say of a model's probabilities: their temperature and thresholds. Also an integer softmax."""

import math
from dataclasses import replace

import numpy as np

from .head import Head, sigmoid

CERTAIN = 2**15
"""A probability of 1."""
MOST_CLASSES, FEWEST_CALIBRATING_ROWS = 2**16, 50
CUBIC = (22_660, 7_570, 1_294)
"""In 15 fractional bits, 2 ** -f is 1 - f (a - f (b - f c)) for f from 0 to 1."""
_FRACTION_BITS, _MOST_HALVINGS = 24, 16
_MOST_SCORES, _STEPS = 2**21, 24
_TRUSTED_POSITIVES, _THRESHOLD_LOGITS = 50, np.linspace(-6, 3, 73)


def calibrated_tau(votes: np.ndarray, labels: np.ndarray) -> float:
    """The one with the least log loss. The labels are smoothed as if one more were wrong, so that it stays finite."""
    stride = votes.size // _MOST_SCORES + 1
    below, labels = (votes - votes.max(1, keepdims=True))[::stride].astype(float), labels[::stride]
    doubt = 2 / (len(labels) + 2)
    wanted = (1 - doubt) * below[np.arange(len(labels)), labels].mean() + doubt * below.mean()
    low, high = math.log(0.1), math.log(1e5)
    for _ in range(_STEPS):
        middle = (low + high) / 2
        powers = np.exp(below / math.exp(middle))
        is_too_sure = ((powers * below).sum(1) / powers.sum(1)).mean() > wanted
        low, high = (middle, high) if is_too_sure else (low, middle)
    return float(f"{math.exp(middle):.4g}")


def with_best_thresholds(head: Head, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Head:
    """A head of labels with the same scores, whose votes pass 0 where each label's F1 on these rows is best.

    Few positives would pick a lucky threshold, so they are blended with what the probabilities expect.
    """
    trust = truth.sum(0) / (truth.sum(0) + _TRUSTED_POSITIVES)
    blended = (trust * truth + (1 - trust) * sigmoid(scores)) * weights[:, None]
    best = []
    for own, expected in zip(scores.T, blended.T, strict=True):
        passed = np.searchsorted(_THRESHOLD_LOGITS, own)
        hits, rows = (
            np.bincount(passed, one, len(_THRESHOLD_LOGITS) + 1)[::-1].cumsum()[-2::-1] for one in (expected, weights)
        )
        f1 = hits / (rows + expected.sum() + 1e-30)
        best.append(np.median(_THRESHOLD_LOGITS[f1 == f1.max()]))
    moved = np.round((np.array(best) - head.offset) * head.tau).astype(np.int64)
    return replace(head, bias=head.bias - moved, offset=head.offset + moved / head.tau)


def halvings_per_vote(tau: float) -> tuple[int, int]:
    """In 24 fractional bits, and the lead beyond which a class has no chance."""
    limit = _MOST_HALVINGS << _FRACTION_BITS
    slope = min(max(round(2**_FRACTION_BITS / math.log(2) / tau), 1), limit)
    return slope, limit // slope


def integer_softmax(votes: np.ndarray, tau: float) -> np.ndarray:
    """Uint16 [N, classes], out of `CERTAIN`: what `model_probabilities` computes."""
    slope, most_lead = halvings_per_vote(tau)
    lead = votes.max(1, keepdims=True).astype(np.int64) - votes
    whole, fraction = np.divmod(lead.clip(max=most_lead) * slope >> 9, CERTAIN)
    a, b, c = CUBIC
    powers = CERTAIN - (fraction * (a - (fraction * (b - (fraction * c >> 15)) >> 15)) >> 15) >> whole
    powers[lead > most_lead] = 0
    return (powers * CERTAIN // powers.sum(1, keepdims=True)).astype(np.uint16)
