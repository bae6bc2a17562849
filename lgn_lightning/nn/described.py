"""A module that can say how it was built."""

from typing import Any

from torch import nn


class Described(nn.Module):
    def settings(self) -> dict[str, Any]:
        """The JSON arguments that build one like it."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings().items())
