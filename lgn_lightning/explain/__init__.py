"""What a circuit computes, in the user's own names."""

from .explanation import Decision, Explanation, Flip

__all__ = ["Decision", "Explanation", "Flip"]
