"""What a run shows while it goes: its progress, and the mix of items that it really drew."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from transformers import TrainerCallback

from llava_perspective.curriculum import KINDS, stage_of
from llava_perspective.progress import bar

logger = logging.getLogger(__name__)


class Progress(TrainerCallback):
    """In place of the Trainer's own, which prints its logs to stdout."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar = bar("Training", state.max_steps, state.global_step, state.is_world_process_zero)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()


class SaveByTheClock(TrainerCallback):
    """A kill costs at most `minutes` of work, however long a step takes."""

    def __init__(self, minutes: float) -> None:
        self.seconds, self.last = minutes * 60, time.monotonic()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        (due,) = _summed([time.monotonic() - self.last > self.seconds], args.device)
        if due:
            control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.last = time.monotonic()


class NoLastSnapshot(TrainerCallback):
    """The checkpoint itself comes next, and the Trainer cannot resume with no step left to take."""

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= state.max_steps:
            control.should_save = False

    on_epoch_end = on_step_end


class MixLog(TrainerCallback):
    """Counts the kinds of item in the batches of all ranks, stage by stage.

    The counts live in the Trainer's history, and so survive a resume.
    """

    def __init__(self, schedule: Sequence[float]) -> None:
        self.schedule = schedule
        self.pending: Counter[str] = Counter()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step, count = state.global_step, len(self.schedule)
        stage = stage_of(step - 1, state.max_steps, count)
        over = stage != stage_of(step, state.max_steps, count)
        if over or control.should_save:
            totals = _summed([self.pending[kind] for kind in KINDS], args.device)
            drawn = dict(zip(KINDS, totals, strict=True))
            state.log_history.append({"step": step, "stage": stage + 1, **drawn})
            self.pending.clear()
        if over and state.is_world_process_zero:
            mix = self.stages(state)[-1]
            listed = ", ".join(f"{mix[kind]} {kind}" for kind in sorted(KINDS) if mix[kind])
            if any(mix[kind] for kind in KINDS if kind != "own"):  # or there is no curriculum
                logger.info("Stage %d of %d drew %s.", stage + 1, count, listed)

    def stages(self, state: Any) -> list[dict[str, float]]:
        drawn: dict[int, Counter[str]] = {}
        for entry in state.log_history:
            if "stage" in entry:
                drawn.setdefault(entry["stage"], Counter()).update({k: entry[k] for k in KINDS})
        return [
            {"stage": stage, "scheduled_atomic_share": self.schedule[stage - 1], **counts}
            for stage, counts in drawn.items()
        ]


def _summed(values: Sequence[int], device: torch.device) -> list[int]:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return list(values)
    totals = torch.tensor(values, dtype=torch.long, device=device)
    torch.distributed.all_reduce(totals)
    return totals.tolist()
