"""Show training progress on standard error, and append events to the model directory's log."""

import json
import sys
from pathlib import Path

from tqdm import tqdm

from g2tk.io import encode_lines


class TrainingLogger:
    def __init__(self, log_path: Path, quiet: bool) -> None:
        self.log_path = log_path
        self.quiet = quiet
        self._progress_bar: tqdm | None = None

    def log_info(self, message: str) -> None:
        """Print `message` on standard error, unless the logger is quiet."""
        if not self.quiet:
            tqdm.write(message, sys.stderr)

    def log_event(self, event: str, **fields: object) -> None:
        """Append `event` and its `fields` to the log as one JSON object."""
        with self.log_path.open("a+b") as log_file:
            if size := log_file.tell():  # A killed run may have left an incomplete line.
                log_file.seek(0)
                complete_size = log_file.read().rfind(b"\n") + 1
                if complete_size < size:
                    log_file.truncate(complete_size)
            log_file.write(encode_lines([json.dumps({"event": event, **fields})]))

    def update_progress_bar(self, progress: float, status: str) -> None:
        """Show `progress`, from 0 to 1, and `status`, if standard error is a terminal."""
        if self._progress_bar is None:
            bar_format = "{percentage:3.0f}% |{bar}| {desc}"
            self._progress_bar = tqdm(
                total=1.0, bar_format=bar_format, leave=False, miniters=0, disable=self.quiet or None
            )
        self._progress_bar.set_description_str(status, refresh=False)
        self._progress_bar.update(min(1.0, progress) - self._progress_bar.n)

    def close_progress_bar(self) -> None:
        """Remove the progress bar from the terminal."""
        if self._progress_bar is not None:
            self._progress_bar.close()


def format_duration(seconds: float) -> str:
    """Return `seconds` as MM:SS or H:MM:SS."""
    return tqdm.format_interval(max(0, seconds))
