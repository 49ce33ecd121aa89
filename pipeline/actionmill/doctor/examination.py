"""Runs the checks, prints each one's finding, and ends with what to change."""

import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from importlib import import_module

from actionmill.doctor import machine
from actionmill.doctor.finding import Finding
from actionmill.errors import explanation_of, first_line, printable

MODELS = ("hdca", "htb-resnest", "dualstream", "twostream")
_REINSTALL = "Reinstall actionmill in a new virtual environment, and report this if it persists."


def examine(models: Sequence[str]) -> int:
    """Gives the exit code: 1 if something has to change."""
    with suppress(ModuleNotFoundError):  # a wrong name or params.yaml stops it at once
        catalog = machine.project_catalog()
        for name in models:
            catalog.model(name)
    checks: dict[str, Callable[[], Finding]] = {
        "decoder": machine.check_decoder,
        "optical flow": machine.check_flow,
        "ffmpeg": machine.check_ffmpeg,
        "disk": machine.check_disk,
        "shared memory": partial(_of_the_device, "check_shared_memory"),
        "device": partial(_of_the_device, "check_device"),
    }
    for name in models or MODELS:
        checks[f"{name}, gradients"] = partial(_of_the_device, "check_gradients", name)
        checks[f"{name}, speed"] = partial(_of_the_device, "check_speed", name)
    remedies = []
    for title, check in checks.items():
        try:
            text, remedy = check()
            status = "PROBLEM" if remedy else "ok"
        except ModuleNotFoundError as missing:
            status, text, remedy = "skipped", f"{missing.name} is not installed", None
        except Exception as error:  # whatever is broken, the other checks still tell something
            status, text = "PROBLEM", f"failed: {first_line(error)}"
            remedy = explanation_of(error) or _REINSTALL
        print(printable(f"{status:8} {title}: {text}"), flush=True)
        remedies += [remedy] if remedy and remedy not in remedies else []
    print("\nWhat to change:" if remedies else "\nNothing to change.")
    for remedy in remedies:
        print(printable(f"- {remedy}"))
    return int(bool(remedies))


def _of_the_device(check: str, *arguments: str) -> Finding:
    """Runs in a new process, so that its peak memory is its own, and a crash ends only it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_call, check, *arguments).result()
        except BrokenProcessPool:
            raise MemoryError("its process was killed or crashed") from None


def _call(check: str, *arguments: str) -> Finding:
    return getattr(import_module("actionmill.doctor.device"), check)(*arguments)
