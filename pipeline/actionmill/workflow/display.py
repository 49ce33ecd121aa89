"""What a run shows on one machine: a few progress bars, then its results.

Snakemake's own account goes to .snakemake/log, and each job's to logs/.
"""

import atexit
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from actionmill.runtime.progress import create_bars
from actionmill.workflow.plan import tickets

if TYPE_CHECKING:
    from rich.progress import TaskID

_POLL_SECONDS = 0.2
_SECONDS_BETWEEN_LINES = 60  # where no bar can be drawn, as under nohup
_SUMMARY_EVENTS = ("run_info", "resources_info")
_ECHOES_OF_A_FAILED_JOB = ("RuleException", "Exiting because", "WorkflowError:\nAt least one job")


@dataclass
class Bar:
    """The progress of one job, or of all the jobs that fill one cache."""

    title: str
    jobs: int
    label: str = ""
    shares: dict[Path, float] = field(default_factory=dict)  # of each job's work, from 0 to 1
    finished: int = 0
    drawn: "TaskID | None" = None


class Display(logging.Filter):
    def __init__(self, job_counts: Mapping[str, int]) -> None:
        """`job_counts` gives the number of jobs behind each title; it grows as they are planned."""
        self._job_counts, self._bars = job_counts, dict[str, Bar]()
        self._read_bytes: dict[Path, int] = {}
        self._bar_of: dict[Path, Bar] = {}
        self._stopping, self._started = threading.Event(), False

    def filter(self, record: logging.LogRecord) -> bool:
        """Whether one of Snakemake's records reaches the terminal."""
        event, text = getattr(record, "event", None), record.getMessage()
        if not self._started:  # options such as --list-rules answer through the log
            if tickets.FRONT_VARIABLE in os.environ:
                return record.levelno >= logging.WARNING or "submitted" in text
            return event not in _SUMMARY_EVENTS and not hasattr(record, "quietness")
        if event == "job_error":
            logs = ", ".join(map(str, getattr(record, "log", ()))) or ".snakemake/log"
            self._say(f"The job {getattr(record, 'rule_name', '')} stopped. Its log is {logs}.")
        elif record.levelno >= logging.WARNING and not text.startswith(_ECHOES_OF_A_FAILED_JOB):
            self._say(text)
        return False

    def start(self) -> None:
        self._progress, self._lock = create_bars(), threading.RLock()
        self._last_line = time.monotonic()
        os.environ[tickets.DISPLAY_VARIABLE] = "1"
        self._started = True
        self._progress.start()
        threading.Thread(target=self._follow, daemon=True).start()
        atexit.register(self.stop)  # after Ctrl-C, Snakemake calls no handler

    def stop(self) -> None:
        if self._started and not self._stopping.is_set():
            self._stopping.set()
            self._read_events()
            if not self._progress.disable:
                self._progress.stop()

    def _follow(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            self._read_events()
            if self._progress.disable and time.monotonic() > (
                self._last_line + _SECONDS_BETWEEN_LINES
            ):
                self._describe_bars()

    def _read_events(self) -> None:
        with self._lock:
            for file in tickets.event_files():
                with file.open("rb") as events:
                    events.seek(self._read_bytes.get(file, 0))
                    whole_lines = events.read().split(b"\n")[:-1]
                for line in whole_lines:
                    self._read_bytes[file] = self._read_bytes.get(file, 0) + len(line) + 1
                    self._handle(file, json.loads(line))

    def _handle(self, job: Path, event: dict[str, Any]) -> None:
        match event:
            case {"message": message}:
                self._print(message)
            case {"title": title}:
                bar = self._bars.setdefault(title, Bar(title, self._job_counts.get(title, 1)))
                self._bar_of[job] = bar
                self._draw(bar)
            case {"label": label, "done": done, "total": total}:
                bar = self._bar_of[job]
                if bar.jobs == 1 and label != bar.label:  # a new step, with a pace of its own
                    self._remove(bar)
                    bar.label = label
                bar.shares[job] = done / total if total else 0
                self._draw(bar)
            case {"finished": succeeded}:
                job.unlink()
                del self._read_bytes[job]
                self._finish(self._bar_of.pop(job), job, succeeded)

    def _finish(self, bar: Bar, job: Path, succeeded: bool) -> None:
        bar.shares[job], bar.finished = 1, bar.finished + 1
        if succeeded and bar.finished < bar.jobs:
            self._draw(bar)
        else:
            self._remove(bar)
            self._bars.pop(bar.title, None)

    def _draw(self, bar: Bar) -> None:
        done = sum(bar.shares.values())
        if bar.drawn is None:
            description = ", ".join(filter(None, [bar.title, bar.label]))
            bar.drawn = self._progress.add_task(description, total=bar.jobs)
            self._progress.reset(bar.drawn, completed=done)  # type: ignore[arg-type]
        self._progress.update(bar.drawn, completed=done)

    def _remove(self, bar: Bar) -> None:
        if bar.drawn is not None:
            self._progress.remove_task(bar.drawn)
            bar.drawn = None

    def _describe_bars(self) -> None:
        from actionmill.workflow.plan.cost import format_duration

        for task in self._progress.tasks:
            left = task.time_remaining and f", {format_duration(task.time_remaining)} left"
            self._print(f"{task.description}: {task.percentage:.0f}%{left or ''}")
        self._last_line = time.monotonic()

    def _say(self, message: str) -> None:
        self._read_events()  # so that a job's own explanation comes first
        self._print(message)

    def _print(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)  # rich puts it above the bars
