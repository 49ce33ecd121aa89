"""Runs one Snakemake job: `python -m actionmill.stages STAGE TARGET LOG CORES`."""

import logging
import shutil
import sys
from importlib import import_module
from inspect import signature
from pathlib import Path

from actionmill.errors import InputError
from actionmill.planning import tickets
from actionmill.planning.task import SHARED_STAGES, VERSIONS
from actionmill.stages.reuse import copy_equal_result

log = logging.getLogger("actionmill")


def run_job(stage: str, target: Path, cores: int) -> None:
    job = tickets.redeem(target)
    # What came before may have been rebuilt to the same bytes, which leaves nothing to do.
    if job is None or (job.is_done() and not job.forced):
        log.info("is current")
        return
    if job.version != VERSIONS[stage]:
        raise InputError("actionmill changed after this job was planned. Run the command again.")
    if job.forced or stage not in SHARED_STAGES or not copy_equal_result(job):
        run = import_module(f"actionmill.stages.{stage}").run
        offered = {"job": job, "cores": cores}
        run(**job.arguments, **{k: v for k, v in offered.items() if k in signature(run).parameters})
    job.mark_done()
    if stage == "train":  # only now, so that a kill in between loses nothing
        shutil.rmtree(job.scratch, ignore_errors=True)


def main() -> None:
    stage, target, log_file, cores = sys.argv[1:]
    title = Path(log_file).relative_to("logs").with_suffix("").as_posix().replace("%", "%%")
    to_file = logging.FileHandler(log_file, encoding="utf-8", errors="backslashreplace")
    to_terminal: logging.Handler = logging.StreamHandler()
    for handler, heading in {to_file: "%(asctime)s", to_terminal: f"{title}:"}.items():
        handler.setFormatter(logging.Formatter(f"{heading} %(message)s"))
        log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        run_job(stage, Path(target), int(cores))
    except (InputError, OSError) as error:
        log.error("Error: %s", error)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        log.exception("failed")
        sys.exit(1)


if __name__ == "__main__":
    main()
