"""Logs a run to MLflow or Weights & Biases. Their own environment variables say where to."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from actionmill.config.validation import dotted_keys
from actionmill.errors import InputError, first_line
from actionmill.runtime.progress import NOTICE

log = logging.getLogger(__name__)

Log = Callable[[Mapping[str, float], int], object]  # figures, and their epoch


def check_installed(service: str | None) -> None:
    if service and not find_spec(service):
        raise InputError(
            f"params.yaml: runtime.tracking is {service}. Run `pip install {service}`."
        )


@contextmanager
def tracked_run(service: str | None, name: str, settings: Mapping[str, Any]) -> Iterator[Log]:
    """A service that fails is reported and left alone: it must not cost a training run."""
    with ExitStack() as stack:
        send: Log | None = None

        def report(error: Exception) -> None:
            nonlocal send
            send = None
            log.log(NOTICE, "%s is not logged to %s: %s", name, service, first_line(error))

        def log_figures(figures: Mapping[str, float], epoch: int) -> None:
            try:
                if send:
                    send(figures, epoch)
            except Exception as error:  # each client has errors of its own
                report(error)

        try:
            send = _STARTS[service](stack, name, dict(dotted_keys(settings))) if service else None
        except Exception as error:
            report(error)
        yield log_figures


def _start_mlflow(stack: ExitStack, name: str, settings: dict[str, Any]) -> Log:
    import mlflow

    if not os.environ.get("MLFLOW_TRACKING_URI"):
        os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
        mlflow.set_tracking_uri(Path("logs/mlruns").absolute().as_uri())
    mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME", Path.cwd().name))
    stack.enter_context(mlflow.start_run(run_name=name))
    mlflow.log_params(settings)
    return lambda figures, epoch: mlflow.log_metrics(dict(figures), epoch)


def _start_wandb(stack: ExitStack, name: str, settings: dict[str, Any]) -> Log:
    import wandb

    project = os.environ.get("WANDB_PROJECT", Path.cwd().name)
    run = stack.enter_context(wandb.init(project=project, name=name, config=settings, dir="logs"))
    return lambda figures, epoch: run.log(dict(figures), epoch)


_STARTS = {"mlflow": _start_mlflow, "wandb": _start_wandb}
