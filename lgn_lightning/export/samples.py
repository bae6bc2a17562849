"""Made-up input for self tests, test benches and measurements."""

import numpy as np

from ..circuit.encodings import Encoding, SensorEncoding
from ..circuit.features import HIGHEST, LOWEST


def random_samples(encoding: Encoding, count: int) -> np.ndarray:
    """Prepared rows; or a sensor's windows, of which the second and third are at full scale."""
    if not isinstance(encoding, SensorEncoding):
        return encoding.random_rows(count)
    windows = encoding.random_windows(count)
    # The first of those takes the longest to divide.
    windows[1:3] = HIGHEST
    windows[2:3, ::2] = LOWEST
    return windows


def prepared_rows(encoding: Encoding, samples: np.ndarray) -> np.ndarray:
    if not isinstance(encoding, SensorEncoding):
        return samples
    shape = (encoding.window, len(encoding.channels))
    if samples.dtype != np.int16 or samples.shape[1:] != shape:
        raise ValueError(f"expected int16 [N, {shape[0]}, {shape[1]}]; got {samples.dtype} {list(samples.shape)}")
    return encoding.from_windows(samples)
