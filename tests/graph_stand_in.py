"""Stands in for a CUDA graph on the CPU: records operations, with their memory and constants, and replays them."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _pinned(tree):
    """Aliases, which keep to this memory whatever is later assigned to the originals."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.data, tree)


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        named, schema = named or {}, function._schema
        if function is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        given = dict(zip((argument.name for argument in schema.arguments), arguments, strict=False)) | named
        written = [given.get(one.name) for one in schema.arguments if one.alias_info and one.alias_info.is_write]
        self.overwritten += [(tensor.data, tensor.clone()) for tensor in _tensors(written)]
        result = function(*arguments, **named)
        if not function.is_view:
            self.calls.append((function, *_pinned((arguments, named, result))))
        return result

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for function, arguments, named, result in self.calls:
                for place, fresh in zip(_tensors(result), _tensors(function(*arguments, **named)), strict=True):
                    place.copy_(fresh)


def capture(step):
    recorder = _Recorder()
    try:
        with torch.random.fork_rng([]), recorder:
            return recorder.replay, step()
    finally:
        for tensor, before in reversed(recorder.overwritten):
            tensor.copy_(before)
