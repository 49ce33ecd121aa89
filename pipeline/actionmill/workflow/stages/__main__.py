"""Runs one Snakemake job: `python -m actionmill.workflow.stages STAGE TARGET LOG CORES`."""

import logging
import os
import sys
from importlib import import_module
from pathlib import Path

from actionmill.errors import InputError, Paused, explanation_of
from actionmill.runtime import garbage_collection, progress, threads
from actionmill.workflow.jobs import VERSIONS, Context, NetworkJob
from actionmill.workflow.plan import tickets
from actionmill.workflow.plan.placement import Placement
from actionmill.workflow.plan.stamps import Ticket
from actionmill.workflow.stages import launch, slurm
from actionmill.workflow.stages.gpu_locks import own_gpus
from actionmill.workflow.stages.reuse import copy_equal_result

log = logging.getLogger("actionmill")


def run_job(stage: str, target: Path, cores: int) -> int:
    """Builds `target`, unless it is current. Gives the exit code of the ranks, if it has some."""
    ticket = tickets.redeem(target)
    # What came before may have been rebuilt to the same bytes, which leaves nothing to do.
    if ticket is None or (ticket.is_done() and not ticket.forced and not launch.is_rank()):
        log.info("is current")
        return 0
    if ticket.version != VERSIONS[stage]:
        raise InputError("actionmill changed after this job was planned. Run the command again.")
    if not isinstance(ticket.job, NetworkJob):
        _work(ticket, cores)
    elif not (ticket.forced or launch.is_rank()) and copy_equal_result(ticket):
        ticket.mark_done()
    elif ticket.job.model.is_auto:  # seconds of work for one CPU
        _work(ticket, cores)
    else:
        placement = Placement.of(ticket.job.runtime)
        with own_gpus(placement):
            if launch.is_rank() or (placement.processes == 1 and not placement.nodes):
                _work(ticket, max(1, cores // placement.per_node))
            else:
                return launch.run_processes(placement, sys.argv[1:])
    return 0


def _work(ticket: Ticket, cores: int) -> None:
    stage = import_module(f"actionmill.workflow.stages.{ticket.job.module}")
    try:
        stage.run(ticket.job, Context(cores, ticket.scratch / f"{ticket.key}.pt"))
    except Exception:
        _check_shards(ticket)
        raise
    if launch.is_rank():
        from actionmill.runtime import ranks  # it imports torch, which most stages do without

        ranks.leave()
    if launch.is_first():
        _check_shards(ticket, discard=ticket.files)
        ticket.mark_done()
        ticket.clear_scratch()  # only now, so that a kill in between loses nothing


def _check_shards(ticket: Ticket, discard: tuple[Path, ...] = ()) -> None:
    if changed := ticket.changed_cache():
        for file in discard:
            file.unlink(missing_ok=True)
        ticket.clear_scratch()
        raise InputError(
            f"{changed} was changed or removed while this job read it. Run the command again, "
            "which rebuilds it."
        )


class _Relay(logging.Handler):
    """Hands a message to the main process, which prints it above its progress bars."""

    def emit(self, record: logging.LogRecord) -> None:
        progress.send(message=self.format(record))


def _start_log(stage: str, log_file: Path) -> None:
    to_file = logging.FileHandler(log_file, encoding="utf-8", errors="backslashreplace")
    to_file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(to_file)
    if progress.EVENTS_VARIABLE in os.environ:
        is_repeated = tickets.FRONT_VARIABLE in os.environ and stage in ("report", "page")
        log.addHandler(_Relay(logging.WARNING if is_repeated else progress.NOTICE))
    else:
        title = log_file.relative_to("logs").with_suffix("").as_posix().replace("%", "%%")
        to_terminal = logging.StreamHandler()
        to_terminal.setFormatter(logging.Formatter(f"{title}: %(message)s"))
        log.addHandler(to_terminal)
    log.setLevel(logging.INFO if launch.is_first() else logging.ERROR)
    logging.raiseExceptions = False  # the log itself may be on the full disk


def _run_and_explain(stage: str, target: Path, cores: int) -> int:
    """Runs the job, and gives its exit code."""
    try:
        return run_job(stage, target, cores)
    except Paused as paused:
        if not launch.is_first():
            return 0
        log.log(progress.NOTICE, "paused, %s; the same command goes on from there", paused)
        if paused.out_of_time:
            slurm.requeue()
        return launch.PAUSED
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if explanation := explanation_of(error):
            log.error("Error: %s", explanation)
        elif launch.is_rank() and "by peer" in str(error):  # that one has said why
            log.error("Error: another process of this job has stopped.")
        else:
            log.exception("failed")
        return 1


def main() -> None:
    stage, target, log_file, cores = sys.argv[1:]
    garbage_collection.collect_rarely()
    threads.limit_spinning()
    has_bar = tickets.DISPLAY_VARIABLE in os.environ and not launch.is_rank()
    if has_bar:
        os.environ[progress.EVENTS_VARIABLE] = str(tickets.events_file(Path(target)))
        progress.send(title=tickets.title_of(stage, Path(target)))
    if launch.is_rank():
        launch.end_with_launcher()
    _start_log(stage, Path(log_file))
    code = _run_and_explain(stage, Path(target), slurm.cores_on_node() or int(cores))
    if has_bar:
        progress.send(finished=not code)
    sys.exit(code)


if __name__ == "__main__":
    main()
