"""A job's place in the graph, and whether its result is current."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from actionmill.storage.files import digest
from actionmill.workflow.jobs import VERSIONS, Job
from actionmill.workflow.plan.stamps import Ticket

J = TypeVar("J", bound=Job, covariant=True)


@dataclass(frozen=True, eq=False)
class Task(Generic[J]):
    job: J
    target: Path  # the file by which Snakemake knows it
    stamp: Path
    files: tuple[Path, ...]
    keyed_on: object  # plain data that, with the inputs' keys, decides the result
    # Results that must be there, and whose very bytes count: training twice may give two models.
    sources: tuple["Task[Job]", ...] = ()
    # Shards. Their keys say what they hold, and they may be deleted until a job needs them.
    caches: tuple["Task[Job]", ...] = ()
    forced: frozenset[str] = frozenset()  # stages and targets to build even if they are current

    @property
    def inputs(self) -> tuple["Task[Job]", ...]:
        return self.sources + self.caches

    @cached_property
    def ticket(self) -> Ticket:
        version = VERSIONS[self.job.stage]
        return Ticket(
            self.job,
            version,
            digest(
                self.job.stage, version, self.keyed_on, [task.ticket.key for task in self.inputs]
            ),
            self.files,
            self.stamp,
            tuple(task.stamp for task in self.sources),
            tuple((task.stamp, task.files[0]) for task in self.caches),
            forced=not self.forced.isdisjoint([self.job.stage, str(self.target)]),
        )

    @cached_property
    def is_current(self) -> bool:
        return not self.ticket.forced and self._inputs_hold and self.ticket.is_done()

    @cached_property
    def _inputs_hold(self) -> bool:
        return all(task.is_current for task in self.sources) and all(
            task.is_current or task._is_just_absent for task in self.caches
        )

    @cached_property
    def _is_just_absent(self) -> bool:
        return (
            not self.ticket.forced and self._inputs_hold and not any(map(Path.exists, self.files))
        )
