"""When a model may take its optimiser's step inside `training_step`, as a CUDA graph does."""

from typing import Any

from lightning.pytorch import Callback
from lightning.pytorch.strategies import SingleDeviceStrategy

from ..nn.sequential import has_hooks

_GRADIENT_HOOKS = ("on_before_zero_grad", "on_before_backward", "on_after_backward", "on_before_optimizer_step")
_PARTS_OF_A_STEP = (
    *("forward", "loss", "training_loss", "training_step", "backward"),
    *("optimizer_step", "optimizer_zero_grad", "configure_gradient_clipping", *_GRADIENT_HOOKS),
)


def has_plain_steps(model: Any) -> bool:
    """Whether nobody, in this fit, changes the step or asks to see its gradients."""
    trainer = model.trainer
    homes = {str(getattr(getattr(model, name), "__module__", "")).partition(".")[0] for name in _PARTS_OF_A_STEP}
    return (
        type(trainer.strategy) is SingleDeviceStrategy
        and model.automatic_optimization
        and getattr(trainer.precision_plugin, "scaler", None) is None
        and homes <= {"lgn_lightning", "lightning"}
        and all(
            getattr(getattr(callback, name), "__func__", None) is getattr(Callback, name)
            for callback in trainer.callbacks
            for name in _GRADIENT_HOOKS
        )
    )


def is_plain_now(model: Any) -> bool:
    """The same of what may change from step to step."""
    trainer = model.trainer
    return trainer.accumulate_grad_batches == 1 and not trainer.gradient_clip_val and not has_hooks(model)
