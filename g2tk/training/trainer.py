"""The training loop: updates, validations, checkpoints, early stopping, and tuning the search at the end."""

import gc
import signal
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from g2tk.storage.model_directory import CHECKPOINT_FILE, Checkpoint, ModelDirectory
from g2tk.training import memory
from g2tk.training.logger import TrainingLogger, format_duration
from g2tk.training.sampler import BatchSampler
from g2tk.training.schedule import LearningRateSchedule
from g2tk.training.settings import RunSettings
from g2tk.training.train_step import TrainStep
from g2tk.training.validation import Validator

_VALIDATIONS_PER_RUN = 15
_MAX_VALIDATION_TIME_FRACTION = 0.05  # With a time limit.
_MAX_VALIDATION_PROGRESS = 0.97  # After this, only the final validation is worth its time.
_CHECKPOINT_INTERVAL_SECONDS = 120


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Yield a list that collects SIGINT, SIGTERM and SIGHUP, so that the loop can stop between updates."""
    received_signals: list[int] = []
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it.
        signal_numbers.append(signal.SIGHUP)
    handlers = [signal.signal(number, lambda number, _: received_signals.append(number)) for number in signal_numbers]
    try:
        yield received_signals
    finally:
        for number, handler in zip(signal_numbers, handlers, strict=True):
            signal.signal(number, handler)


class Trainer:
    """Continues the run in `checkpoint`, which is empty for a new run."""

    def __init__(
        self,
        directory: ModelDirectory,
        checkpoint: Checkpoint,
        run: RunSettings,
        train_step: TrainStep,
        sampler: BatchSampler,
        schedule: LearningRateSchedule,
        validator: Validator,
        logger: TrainingLogger,
    ) -> None:
        self.directory = directory
        self.checkpoint = checkpoint
        self.state = checkpoint.state
        self.run = run
        self.train_step = train_step
        self.sampler = sampler
        self.schedule = schedule
        self.validator = validator
        self.logger = logger
        self._losses: defaultdict[str, list[Tensor]] = defaultdict(list)  # Since the last validation.
        self._restore_checkpoint()
        self._start_time = self._last_save_time = self._last_validation_time = time.monotonic()
        self._start_progress = self._get_progress()
        self._save_seconds = 0.0

    def _restore_checkpoint(self) -> None:
        """Load the optimizer's state, and adapt the run's state to this command's limits and batch size."""
        state = self.state
        if self.checkpoint.optimizer_state:
            with self.directory.report_corruption(CHECKPOINT_FILE):
                parameters = self.train_step.optimizer.parameter_infos
                self.train_step.load_state_dict(self.checkpoint.take_optimizer_state(parameters))
        state.batch_index %= self.sampler.count_batches(state.epoch)
        if state.finished_limits or self.run.max_time:  # The progress has jumped, by new limits or by the setup time.
            state.last_validation_progress = self._get_progress()
        if state.finished_limits:
            state.finished_limits = None
            state.stalled_validation_count = 0

    def run_training(self) -> int:
        """Train until a limit is reached, and return 0, or the number of the signal that interrupted the run."""
        gc.freeze()  # Otherwise the collector would traverse all of torch several times a second.
        with _defer_signals() as received_signals:
            try:
                while not received_signals and not self._should_stop():
                    self._run_update()
                    if self._is_validation_due():
                        self._run_validation()
                    elif self._is_checkpoint_due():
                        self._save_checkpoint()
                if not received_signals:
                    self._finish_run(received_signals)
            finally:
                self.logger.close_progress_bar()
            if not received_signals:
                return 0
            self._save_checkpoint()
            self._save_best_weights()
            self.logger.log_event("interrupted", update=self.state.update_count, seconds=self.state.elapsed_seconds)
            self.logger.log_info(f"Saved at update {self.state.update_count}. The same command resumes.")
            return received_signals[0]

    def _get_progress(self) -> float:
        return self.schedule.get_progress(self.state)

    def _is_early_stopped(self) -> bool:
        return 0 < self.run.early_stopping <= self.state.stalled_validation_count

    def _should_stop(self) -> bool:
        return self._is_early_stopped() or (self._get_progress() >= 1 and self.state.update_count > 0)

    def _format_remaining_time(self, progress: float) -> str:
        estimate = (time.monotonic() - self._start_time) * (1 - progress) / max(1e-9, progress - self._start_progress)
        return format_duration(min(estimate, self.schedule.remaining_seconds))

    def _run_update(self) -> None:
        state, progress = self.state, min(self._get_progress(), 1.0)
        learning_rate = self.schedule.get_learning_rate(state.update_count, progress)
        state.update_count += 1
        source, target = self.sampler.get_batch(state.epoch, state.batch_index)
        for name, loss in self.train_step.run_update(source, target, learning_rate, state.update_count).items():
            self._losses[name].append(loss)
        state.batch_index += 1
        if state.batch_index >= self.sampler.count_batches(state.epoch):
            state.epoch += 1
            state.batch_index = 0
        best_bleu = f", dev BLEU {state.best_bleu:.2f}" if self.checkpoint.best_weights else ""
        status = f"update {state.update_count}{best_bleu}, {self._format_remaining_time(progress)} left"
        self.logger.update_progress_bar(progress, status)

    def _is_validation_due(self) -> bool:
        state = self.state
        if self.run.valid_freq:
            return state.update_count % self.run.valid_freq == 0
        progress = self._get_progress()
        if not self.run.max_time:
            return int(progress * _VALIDATIONS_PER_RUN) > int(state.last_validation_progress * _VALIDATIONS_PER_RUN)
        training_seconds = time.monotonic() - self._last_validation_time
        is_affordable = training_seconds * _MAX_VALIDATION_TIME_FRACTION > state.last_validation_seconds
        has_progressed = progress - state.last_validation_progress > 1 / _VALIDATIONS_PER_RUN
        return is_affordable and has_progressed and progress < _MAX_VALIDATION_PROGRESS

    def _is_checkpoint_due(self) -> bool:
        if self.run.save_freq:
            return self.state.update_count % self.run.save_freq == 0
        return time.monotonic() - self._last_save_time > _CHECKPOINT_INTERVAL_SECONDS

    def _save_checkpoint(self) -> None:
        start_time = time.monotonic()
        self.state.elapsed_seconds = round(self.schedule.elapsed_seconds, 2)
        memory.trim_heap()
        self.directory.save_checkpoint(self.state, self.checkpoint.best_weights, self.train_step.get_state_dict())
        self._last_save_time = time.monotonic()
        self._save_seconds = self._last_save_time - start_time

    def _save_best_weights(self) -> None:
        weights = self.checkpoint.best_weights or self.train_step.get_ema_state_dict()
        self.directory.save_weights(weights, self.checkpoint.get_weights_metadata())

    def _run_validation(self) -> None:
        state, start_time, is_final = self.state, time.monotonic(), self._get_progress() >= 1
        memory.trim_heap()
        weights = self.train_step.get_ema_state_dict()
        bleu = self.validator.compute_bleu(weights)
        state.stalled_validation_count = 0 if bleu > state.best_bleu else state.stalled_validation_count + 1
        # The weights at the end of the schedule are usually the best, so earlier ones must win by more than noise.
        tolerance = self.validator.estimate_noise(bleu) if is_final else 0
        is_best = bleu + tolerance >= state.best_bleu
        if is_best:
            state.best_bleu, state.best_update, state.tuned_bleu = bleu, state.update_count, None
            self.checkpoint.best_weights = weights
        state.last_validation_seconds = time.monotonic() - start_time
        state.last_validation_update = state.update_count
        state.last_validation_progress = self._get_progress()
        self._save_checkpoint()
        if is_best:
            self._save_best_weights()
        self._log_validation(bleu, is_best)
        self._last_validation_time = time.monotonic()

    def _log_validation(self, bleu: float, is_best: bool) -> None:
        state = self.state
        losses = {name: round(float(sum(values)) / len(values), 4) for name, values in self._losses.items()}
        self._losses.clear()
        epoch = round(state.epoch + state.batch_index / self.sampler.count_batches(state.epoch), 2)
        self.logger.log_event(
            "validation", update=state.update_count, epoch=epoch, seconds=state.elapsed_seconds, losses=losses,
            dev_bleu=round(bleu, 3), best=is_best,
        )  # fmt: skip
        remaining_time = self._format_remaining_time(min(1, self._get_progress()))
        self.logger.log_info(
            f"update {state.update_count:6}  epoch {epoch:6.1f}  loss {sum(losses.values()):6.3f}  "
            f"dev BLEU {bleu:6.2f}{'*' if is_best else ' '}  {remaining_time} left"
        )

    def _finish_run(self, received_signals: list[int]) -> None:
        state = self.state
        if state.last_validation_update < state.update_count:
            self._run_validation()

        def should_continue() -> bool:
            return not received_signals and self.schedule.remaining_seconds > 2 * self._save_seconds

        search_settings, tuned_bleu = self.validator.tune_search(
            self.checkpoint.best_weights, should_continue, state.search_settings
        )
        if received_signals:
            return
        state.search_settings = search_settings
        state.tuned_bleu = tuned_bleu or state.tuned_bleu
        state.finished_limits = self.run.get_limits()
        self._save_checkpoint()
        self._save_best_weights()
        bleu = round(state.tuned_bleu or state.best_bleu, 3)
        reason = "no gain on dev" if self._is_early_stopped() else "end of schedule"
        self.logger.log_event(
            "finished", update=state.update_count, seconds=state.elapsed_seconds, reason=reason, dev_bleu=bleu,
            best_update=state.best_update, search=state.search_settings,
        )  # fmt: skip
        self.logger.log_info(
            f"Finished after {format_duration(state.elapsed_seconds)} ({reason}). "
            f"Kept update {state.best_update}: dev BLEU {bleu:.2f}."
        )
