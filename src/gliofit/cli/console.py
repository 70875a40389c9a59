"""The log on standard error: progress as a bar on a terminal, and as an occasional line elsewhere."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_FIRST_LINE_S, _LONGEST_PAUSE_S = 2, 60


class _Console(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.bar: Any = None
        self.started: float | None = None
        self.next_line_s = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        share, message = getattr(record, "progress", None), record.getMessage()
        if share is None:
            self.end_progress()
            prefix = {logging.WARNING: "gliofit: warning: ", logging.ERROR: "gliofit: "}.get(
                record.levelno, ""
            )
            print(prefix + message, file=sys.stderr, flush=True)
        elif sys.stderr.isatty():
            self._draw_bar(share, message)
        else:
            self._write_line(share, message)
        if share == 1:
            self.end_progress()

    def end_progress(self) -> None:
        if self.bar:
            self.bar.stop()
        self.bar = self.started = None

    def _draw_bar(self, share: float, message: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        if not self.bar:
            self.bar = Progress(
                BarColumn(24), "{task.description}", console=Console(stderr=True), auto_refresh=False
            )
            self.bar.add_task("", total=1)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], completed=share, description=message, refresh=True)

    def _write_line(self, share: float, message: str) -> None:
        if self.started is None:
            self.started, self.next_line_s = time.monotonic(), _FIRST_LINE_S
        elapsed = time.monotonic() - self.started
        if elapsed >= self.next_line_s or share == 1:
            print(f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)
            self.next_line_s = elapsed + min(2 * elapsed, _LONGEST_PAUSE_S)


@contextmanager
def show_log(log: logging.Logger) -> Iterator[None]:
    console = _Console()
    log.setLevel(logging.INFO)
    log.addHandler(console)
    try:
        yield
    finally:
        console.end_progress()
        log.removeHandler(console)
