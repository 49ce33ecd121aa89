"""Runs one Snakemake job: `python -m actionmill.workflow.stages STAGE TARGET LOG CORES`."""

import logging
import sys
from importlib import import_module
from pathlib import Path

from actionmill.errors import InputError, Paused, explanation_of
from actionmill.runtime import garbage_collection
from actionmill.workflow.jobs import VERSIONS, Context, NetworkJob
from actionmill.workflow.plan import tickets
from actionmill.workflow.plan.placement import Placement
from actionmill.workflow.plan.stamps import Ticket
from actionmill.workflow.stages import launch, slurm
from actionmill.workflow.stages.reuse import copy_equal_result

log = logging.getLogger("actionmill")

_PAUSED = 75  # the customary exit code for "try again"


def run_job(stage: str, target: Path, cores: int) -> None:
    ticket = tickets.redeem(target)
    # What came before may have been rebuilt to the same bytes, which leaves nothing to do.
    if ticket is None or (ticket.is_done() and not ticket.forced and not launch.is_rank()):
        log.info("is current")
        return
    if ticket.version != VERSIONS[stage]:
        raise InputError("actionmill changed after this job was planned. Run the command again.")
    if not isinstance(ticket.job, NetworkJob):
        _work(ticket, cores)
    elif not (ticket.forced or launch.is_rank()) and copy_equal_result(ticket):
        ticket.mark_done()
    else:
        placement = Placement.of(ticket.job.runtime)
        with launch.own_gpus(placement):
            if launch.is_rank() or (placement.processes == 1 and not placement.nodes):
                _work(ticket, max(1, cores // placement.per_node))
            elif code := launch.run_processes(placement, sys.argv[1:]):
                sys.exit(code)


def _work(ticket: Ticket, cores: int) -> None:
    stage = import_module(f"actionmill.workflow.stages.{ticket.job.module}")
    try:
        stage.run(ticket.job, Context(cores, ticket.scratch / f"{ticket.key}.pt"))
    except Exception:
        _check_shards(ticket)
        raise
    if launch.is_first():
        _check_shards(ticket)
        ticket.mark_done()
        ticket.clear_scratch()  # only now, so that a kill in between loses nothing


def _check_shards(ticket: Ticket) -> None:
    if changed := ticket.changed_cache():
        ticket.clear_scratch()
        raise InputError(
            f"{changed} was changed or removed while this job read it. Run the command again, "
            "which rebuilds it."
        )


def _start_log(log_file: Path) -> None:
    title = log_file.relative_to("logs").with_suffix("").as_posix().replace("%", "%%")
    to_file = logging.FileHandler(log_file, encoding="utf-8", errors="backslashreplace")
    to_terminal: logging.Handler = logging.StreamHandler()
    for handler, heading in {to_file: "%(asctime)s", to_terminal: f"{title}:"}.items():
        handler.setFormatter(logging.Formatter(f"{heading} %(message)s"))
        log.addHandler(handler)
    log.setLevel(logging.INFO if launch.is_first() else logging.ERROR)
    logging.raiseExceptions = False  # the log itself may be on the full disk


def main() -> None:
    stage, target, log_file, cores = sys.argv[1:]
    garbage_collection.collect_rarely()
    _start_log(Path(log_file))
    try:
        run_job(stage, Path(target), slurm.cores_on_node() or int(cores))
    except Paused as paused:
        if launch.is_first():
            log.info("paused, %s; the same command goes on from there", paused)
            if paused.out_of_time:
                slurm.requeue()
            sys.exit(_PAUSED)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if explanation := explanation_of(error):
            log.error("Error: %s", explanation)
        else:
            log.exception("failed")
        sys.exit(1)


if __name__ == "__main__":
    main()
