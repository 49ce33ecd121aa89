"""Exports a model, and keeps the file only if it agrees with `predict` on real clips."""

import json
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from actionmill.datasets.clips import TEST, parse_span
from actionmill.errors import InputError
from actionmill.evaluation.scores import read_scores
from actionmill.inference.export import auto, networks
from actionmill.inference.export.agreement import Sample, compare
from actionmill.inference.export.graph import Graph
from actionmill.inference.model import TrainedModel, load
from actionmill.inference.network_model import NetworkModel
from actionmill.inference.onnx_model import FORMAT
from actionmill.inference.prediction import Prediction
from actionmill.models.card import ModelCard
from actionmill.models.model_settings import AUTO, AUTO_EVENTS
from actionmill.runtime.devices import release_freed_memory
from actionmill.storage.files import replacing
from actionmill.storage.paths import RunFolder

_MOST_CLIPS, _MOST_SECONDS = 8, 20
_TOLERANCE = 0.15  # of the median clip; a crop that lands a pixel apart may move one clip further


def export(
    run: RunFolder, output: Path, *, int8: bool, with_flow: bool, videos: Sequence[Path]
) -> Iterator[str]:
    """Yields sentences for the user. Only one copy of the model is in memory at a time."""
    card = ModelCard.read(run)
    if card.settings["network"] == AUTO_EVENTS:
        raise InputError(
            "auto-events cannot be exported. Copy its folder, and use actionmill.load."
        )
    checked_on, samples = (
        ("videos", [{"video": each} for each in videos]) if videos else _samples(run, card)
    )
    expected = _predictions(load(run.path, device="cpu"), samples)
    with replacing(output) as partial:
        _write(run, card, partial, int8, with_flow)
        release_freed_memory()
        # In a new process, because this one's heap is too fragmented to hold the weights cheaply.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            agreement, *without_flow = apart.submit(compare, partial, checked_on, expected).result()
        encoders = card.settings["inputs"].get("features", {}).values()
        drops_flow = not with_flow and any(each["encoder"] == "flow" for each in encoders)
        if not drops_flow and not np.median(agreement.differences) <= _TOLERANCE:
            remedy = "Export it without --int8." if int8 else "Upgrade torch and onnxruntime."
            raise InputError(f"{output} was not written. {agreement} {remedy}")
    yield f"Wrote {output}, {output.stat().st_size / 1e6:,.1f} MB."
    yield str(agreement)
    yield from (f"Its input `flow` is optional. Without it: {each}" for each in without_flow)


def _write(run: RunFolder, card: ModelCard, path: Path, int8: bool, with_flow: bool) -> None:
    release_freed_memory()
    graph = Graph()
    if card.settings["network"] == AUTO:
        about = auto.build(graph, run, int8=int8, with_flow=with_flow) | {"calibrated": True}
    else:
        model = NetworkModel(run, "cpu")
        about = networks.build(graph, model, int8=int8) | {"calibrated": model.calibrated}
        if "flow" in about and not with_flow:
            raise InputError("This network cannot run without flow. Leave --no-flow out.")
    if int8:
        graph.store_kernels_as_int8()
    # The rest of the card names the training clips, which are not for those who get the file.
    kept = ("classes", "frames", "dataset", "protocol", "split", "clip_seconds")
    about |= {"actionmill_format": FORMAT, "network": card.settings["network"]}
    about |= {key: getattr(card, key) for key in kept}
    graph.write(path, {key: json.dumps(value) for key, value in about.items()})


def _samples(run: RunFolder, card: ModelCard) -> tuple[str, list[Sample]]:
    """Clips from the model's project, spread over its classes."""
    scores = read_scores(run.scores, TEST) if run.scores.exists() else None
    names = list(scores.clips if scores else card.trained_on)
    folders = [project / "data/raw" / card.dataset for project in run.enclosing_projects]
    samples = []
    for name in names[:: 1 + (len(names) - 1) // _MOST_CLIPS or 1]:
        _, start, end = parse_span(name, "")
        video = name.rpartition("#t=")[0] if start or end else name
        samples += [
            {"video": f / video, "start": start or None, "end": end}
            for f in folders
            if (f / video).is_file()
        ]
    if samples:
        return "test clips" if scores else "training clips", samples
    time, y, x, colour = np.ogrid[:25, :240, :320, :3]
    waves = 128 + 60 * np.sin((x - 2 * time) / 9 + colour) + 60 * np.sin(y / 13)
    return "generated clip (give real ones with --check)", [
        {"video": waves.astype(np.uint8), "fps": 25}
    ]


def _predictions(model: TrainedModel, samples: list[Sample]) -> list[tuple[Sample, Prediction]]:
    started, found = time.monotonic(), list[tuple[Sample, Prediction]]()
    for sample in samples:
        if len(found) < 2 or time.monotonic() - started < _MOST_SECONDS:
            found.append((sample, model.predict(**sample)))
    return found
