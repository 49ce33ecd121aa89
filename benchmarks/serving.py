"""`auto` from a cold start and over many clips, against a script on `transformers`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from actionmill.config.settings import FrameSettings
from actionmill.inputs.kinds import Inputs
from actionmill.models.auto import Head, LinearHeads
from actionmill.models.card import ModelCard
from actionmill.models.encoders.registry import encoder_class, pin
from actionmill.storage.model_folder import mark_trained
from actionmill.storage.paths import RunFolder
from benchmarks.measure import Row, cold_start, shipped_model

CLIPS = int(os.environ.get("CLIPS", 200))
WIDTHS = {("vjepa2-motion", "pooler"): 1024, ("xclip", "last"): 768}
PEER, SCRIPT = "a `transformers` script", Path(__file__).with_name("transformers_script.py")


def rows(data: Path) -> Iterator[Row]:
    videos = sorted(data.glob("fights/**/*.mp4"))[:CLIPS]
    actionmill = [sys.executable, "-m", "actionmill"]
    with tempfile.TemporaryDirectory() as scratch:
        folder, exported = Path(scratch, "model"), Path(scratch, "model.onnx")
        save_untrained(folder)
        cold_start([*actionmill, "export", folder, "--int8", "-o", exported, "--check", videos[0]])
        commands = [
            [sys.executable, SCRIPT],
            *([*actionmill, "predict", m] for m in (folder, exported)),
        ]
        turns = [[cold_start([*command, videos[0]]) for command in commands] for _ in range(3)]
        peer, *ours = (min(column) for column in zip(*turns, strict=True))
        for name, own in zip(("its folder", "int8 ONNX"), ours, strict=True):
            work = f"Cold `predict`, `auto` from {name}"
            yield Row(work, PEER, peer.seconds, own.seconds, "s", 2)
            yield Row(work, PEER, peer.peak_bytes / 1e9, own.peak_bytes / 1e9, "GB", 2)
        peer, own = (cold_start([*command, *videos]) for command in commands[:2])
        yield Row(f"`predict` of {len(videos)} clips", PEER, peer.seconds, own.seconds, "s", 3)


def save_untrained(folder: Path) -> None:
    """The two encoders that the script runs, under random heads."""
    model, rng, run = shipped_model("auto"), np.random.default_rng(0), RunFolder(folder / "split1")
    encoders = {name: pin(model.inputs.encoders()[name]) for name, _ in WIDTHS}
    for settings in encoders.values():
        encoder_class(settings).fetch(settings)
    heads = {
        key: Head(
            np.zeros(width),
            np.ones(width),
            rng.normal(0, 0.01, (width, 10)),
            rng.normal(size=(300, width)),
        )
        for key, width in WIDTHS.items()
    }
    LinearHeads(heads, np.zeros(10), 1e3).write(run)
    settings = model.model_copy(update={"inputs": Inputs(features=encoders)}).for_training()
    ModelCard(
        settings,
        FrameSettings().model_dump(),
        list("abcdefghij"),
        "none",
        "given",
        1,
        {},
        {},
        {},
        {},
    ).write(run)
    mark_trained(run, model.test)
