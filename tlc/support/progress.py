"""Progress on standard error, if that is a terminal. Steps nest, and one line shows the innermost."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from threading import RLock, Timer
from typing import Any

DISPLAY_DELAY_SECONDS = 2.0


@dataclass(eq=False)
class ProgressStep:
    description: str
    total: int | None
    unit: str
    count: int = 0
    start_time: float = field(default_factory=time.monotonic)

    def update(self, count: int = 1) -> None:
        self.count += count

    def __str__(self) -> str:
        total = f"/{self.total:,}" if self.total else ""
        count = f": {self.count:,}{total}{self.unit}" if self.count or total else ""
        seconds = time.monotonic() - self.start_time
        remaining = f", {seconds * (self.total / self.count - 1):,.0f} s left" if self.total and self.count else ""
        return f"{self.description}{count} [{seconds:,.0f} s{remaining}]"


_steps: list[ProgressStep] = []
_display: Any = None  # rich's Live, while the line is visible
_lock = RLock()


def is_stderr_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _start_display() -> None:
    from multiprocessing import parent_process

    from rich.console import Console  # deferred, so that a short command never imports rich
    from rich.live import Live
    from rich.text import Text

    global _display
    with _lock, suppress(OSError):  # the terminal may have been closed
        if _steps and not _display and not parent_process():  # worker processes would overwrite each other's line
            _display = Live(
                get_renderable=lambda: Text(str(_steps[-1]), no_wrap=True),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            _display.start(refresh=True)
            _display.console.show_cursor()  # or it stays hidden after SIGKILL and Ctrl-Z


@contextmanager
def show_progress(description: str, total: int | None = None, unit: str = "") -> Iterator[ProgressStep]:
    """Shows `description` and the elapsed time. `Step.update` adds a count, out of `total` if that is given."""
    timer = Timer(DISPLAY_DELAY_SECONDS, _start_display)
    _steps.append(step := ProgressStep(description, total, unit))
    try:
        if _steps[0] is step and is_stderr_terminal():
            timer.start()
        yield step
    finally:
        timer.cancel()
        with pause_progress():
            _steps.remove(step)


@contextmanager
def pause_progress() -> Iterator[None]:
    """Erases the line while the caller prints."""
    global _display
    with _lock:
        display, _display = _display, None
        if display:
            with suppress(OSError):
                display.stop()
        yield
        if display:
            _start_display()
