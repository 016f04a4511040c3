"""The learning-rate schedule: linear warm-up, then linear decay to zero at the end of the run.

The end is a number of updates or a time limit, whichever comes first, so the rate is a function of progress.
"""

import math
import time

from g2tk.storage.model_config import TrainingLimits, TrainState
from g2tk.training.settings import TrainingSettings

_EXIT_SECONDS = 1.5  # For the last checkpoint, and for the interpreter to start and stop.
_MAX_TUNING_FRACTION = 0.04  # Of the time limit.
_TUNING_TRIAL_COST = 1.5  # In validations.
_FINAL_VALIDATION_COST = 1.2  # In validations, with a margin.
_MAX_WARMUP_FRACTION = 0.2  # Of the updates.


def get_update_limit(limits: TrainingLimits, batches_per_epoch: int, target_tokens_per_epoch: int) -> int | None:
    """Return the lowest of the `limits` on updates, epochs and target tokens as a number of updates, if one is set."""
    update_counts = [
        limits.max_updates,
        limits.max_epochs and limits.max_epochs * batches_per_epoch,
        limits.max_target_tokens and math.ceil(limits.max_target_tokens * batches_per_epoch / target_tokens_per_epoch),
    ]
    return min(filter(None, update_counts), default=None)


class LearningRateSchedule:
    def __init__(
        self,
        settings: TrainingSettings,
        max_time: float | None,
        update_limit: int | None,
        default_update_count: int,
        tuning_trial_count: int,
        start_time: float,
    ) -> None:
        """Plan a run.

        Args:
            settings: The peak learning rate and the warm-up.
            max_time: The time limit in seconds, if there is one.
            update_limit: The number of updates that the user set, if any.
            default_update_count: The number of updates without `update_limit`.
            tuning_trial_count: The number of search settings to reserve time for at the end.
            start_time: On the monotonic clock, set back by the time that earlier runs spent.
        """
        self.settings = settings
        self.max_time = max_time
        self.has_update_limit = update_limit is not None
        self.total_updates = update_limit or default_update_count
        self.tuning_trial_count = tuning_trial_count
        self.start_time = start_time

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def remaining_seconds(self) -> float:
        return (self.max_time or math.inf) - _EXIT_SECONDS - self.elapsed_seconds

    def get_progress(self, state: TrainState) -> float:
        """Return the completed fraction of the run in `state`. Time is reserved for validation and tuning."""
        update_progress = state.update_count / self.total_updates
        if not self.max_time:
            return update_progress
        validation_seconds = state.last_validation_seconds
        tuning_seconds = self.tuning_trial_count * _TUNING_TRIAL_COST * validation_seconds
        tuning_seconds = min(_MAX_TUNING_FRACTION * self.max_time, tuning_seconds)
        training_seconds = self.remaining_seconds - _FINAL_VALIDATION_COST * validation_seconds - tuning_seconds
        if training_seconds <= 0:
            return 1.0
        time_progress = self.elapsed_seconds / (self.elapsed_seconds + training_seconds)
        if self.has_update_limit:
            # Count only the second half of the time limit. A run whose updates finish before that is reproducible.
            time_progress = 2 * time_progress - 1
        return max(update_progress, time_progress)

    def get_learning_rate(self, update_count: int, progress: float) -> float:
        """Return the learning rate after `update_count` updates, at this `progress` from 0 to 1."""
        warmup_factor = (update_count + 1) / (self.settings.lr_warmup + 1)
        warmup_factor = max(warmup_factor, update_count / (_MAX_WARMUP_FRACTION * self.total_updates))
        return self.settings.learn_rate * min(1.0, warmup_factor) * (1 - progress)
