"""Interrupted runs end where unbroken ones do."""

import shlex
import signal

import pytest
import torch
from support import INTERRUPTED, Interrupt

from lgn_lightning import LogicClassifier

FIT = ["fit", "--config", "digits", "--model.width", 100, "--trainer.max_steps", 90, "--trainer.val_check_interval", 20]
STOCHASTIC = ["--model.sampler", "gumbel", "--trainer.callbacks+=lgn_lightning.callbacks.AnnealBeta"]
LEARNED = ["--model.wiring", "learned", "--model.depth", 2, "--trainer.max_steps", 300, "--model.rewire", 0.8]


def outcome(folder):
    best = LogicClassifier.from_pretrained(folder / "model")
    return torch.load(folder / "last.ckpt")["state_dict"], best.state_dict(), best.report["training"]["best_step"]


# An epoch is 11 batches: 33 ends one, 40 is followed by a validation, and 61 by freezing.
@pytest.mark.parametrize(
    ("flags", "batch", "number"),
    [
        (STOCHASTIC, 7, signal.SIGINT),
        (STOCHASTIC, 33, signal.SIGTERM),
        (STOCHASTIC, 40, signal.SIGINT),
        ([], 61, signal.SIGTERM),
        ([], 75, signal.SIGINT),
        # While wires are searched for, while they are frozen, and once they are fixed.
        (LEARNED, 55, signal.SIGINT),
        ([*LEARNED, "--model.parametrisation", "truth_table"], 205, signal.SIGINT),
        (LEARNED, 250, signal.SIGINT),
        ([*STOCHASTIC, "--trainer.accumulate_grad_batches", 3], 40, signal.SIGTERM),
        ([*STOCHASTIC, "--trainer.max_steps", -1, "--trainer.max_epochs", 6], 22, signal.SIGTERM),
    ],
)
def test_a_signal_leaves_a_checkpoint_that_resumes_exactly(flags, batch, number, lgn, tmp_path):
    lgn(*FIT, *flags, "--out", tmp_path / "unbroken")
    Interrupt.plan, handler = (batch, number), signal.getsignal(signal.SIGINT)
    hint = lgn(*FIT, *flags, *INTERRUPTED, "--out", tmp_path / "broken", fails=True)
    assert signal.getsignal(signal.SIGINT) == handler
    assert not (tmp_path / "broken" / "model").exists()
    torch.manual_seed(99)
    lgn(*shlex.split(next(line for line in hint.splitlines() if "--ckpt_path" in line))[1:])
    torch.testing.assert_close(outcome(tmp_path / "broken"), outcome(tmp_path / "unbroken"), rtol=0, atol=0)


def test_flags_that_conflict_with_a_checkpoint_are_applied_or_refused(lgn, tmp_path):
    lgn(*FIT, "--out", tmp_path)
    resume = [*FIT, "--out", tmp_path, "--ckpt_path", tmp_path / "last.ckpt"]
    config = (tmp_path / "config.yaml").read_text()
    for flag, value, message in [
        ("--model.lr", 0.5, "lr was 0.05, not 0.5"),
        ("--model.width", 200, "width was 100, not 200"),
        ("--data.thresholds", 2, "other layers or encoder"),
        ("--data.split_seed", 1, "other rows"),
        ("--seed_everything", 1, "seed 0"),
    ]:
        assert message in lgn(*resume, flag, value, fails=True)
    assert (tmp_path / "config.yaml").read_text() == config
    assert "of 120" in lgn(*resume, "--trainer.max_steps", 120, "--data.batch_size", 50)
    assert not (tmp_path / "last-1.ckpt").exists()
