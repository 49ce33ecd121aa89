"""From raw clips to a `twostream` score, against the same recipe written the usual way.

`python -m benchmarks.end_to_end VIDEOS` is that peer: JPEG folders, OpenCV's TV-L1, eager fp32.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from actionmill.inputs.crops import multi_scale
from actionmill.models.saved import build_network
from actionmill.storage.files import read_json
from actionmill.workflow import project
from benchmarks import usual_way
from benchmarks.measure import Row, cold_start, shipped_model

CLIPS = {"train": 24, "test": 40}  # of each of the two classes
MODEL = shipped_model("twostream")
FLOW = MODEL.inputs.flow


def rows(data: Path) -> Iterator[Row]:
    build_network(MODEL, 2).initialise()  # so that neither side waits for a download
    with tempfile.TemporaryDirectory() as scratch:
        root, videos = Path(scratch), Path(scratch, "data/raw/few")
        project.init(root)
        (root / "params.yaml").write_text("models: {twostream: {fusion: average}}")  # as the peer
        clips = _link_subset(data, videos)
        peer = cold_start([sys.executable, "-m", "benchmarks.end_to_end", videos])
        snakemake = [sys.executable, "-m", "snakemake", "reports/few_twostream.json"]
        ours = cold_start(snakemake, root)
        theirs, own = float((videos / "top1").read_text()), read_json(root / snakemake[-1])["top1"]
    remark = f"top-1 {own:.0f}% against {theirs:.0f}%, of {2 * CLIPS['test']} clips"
    work = f"{clips} raw clips to a `twostream` score"
    yield Row(
        work, "the usual way", peer.seconds, ours.seconds, "s", 20, remark, own >= theirs - 1e-6
    )


def _link_subset(data: Path, target: Path) -> int:
    """Clips spread evenly over each class and subset of `fights`, whose subsets share no source."""
    table = pd.read_csv(data / "fights/labels.csv")
    for (subset, label), rows in table.groupby(["split", "label"]):
        (target / subset / label).mkdir(parents=True)
        for video in rows["video"].iloc[usual_way.spread(CLIPS[subset], len(rows))]:
            (target / subset / label / Path(video).name).symlink_to(data / "fights" / video)
    return len(list(target.rglob("*.mp4")))


class Folder:
    """A video as JPEG files of its frames and of its flow."""

    def __init__(self, video: Path, path: Path) -> None:
        frames, fps = usual_way.read_frames(video)
        fields = usual_way.tvl1_fields(frames, fps, FLOW)
        self.path, self.frames, self.fields = path, len(frames), len(fields)
        path.mkdir()
        for number, frame in enumerate(frames):
            cv2.imwrite(f"{path}/{number}.jpg", frame)
        for number, field in enumerate(fields):
            for axis, codes in zip("xy", cv2.split(field * 255 / 40 + 127.5), strict=True):
                cv2.imwrite(f"{path}/{axis}{number}.jpg", np.rint(codes).astype(np.uint8))

    def stills(self) -> torch.Tensor:
        numbers = usual_way.spread(MODEL.inputs.stills.frames, self.frames)
        frames = [cv2.imread(f"{self.path}/{number}.jpg") for number in numbers]
        return usual_way.crops_of(usual_way.colour_tensor(frames, MODEL.inputs.stills.size), 1)[0]

    def field(self, number: int) -> np.ndarray:
        planes = [cv2.imread(f"{self.path}/{axis}{number}.jpg", 0) for axis in "xy"]
        return (cv2.merge(planes).astype(np.float32) - 127.5) * 40 / 255

    def sample(self, rng: np.random.Generator) -> torch.Tensor:
        places = (np.arange(FLOW.segments) + rng.random(FLOW.segments)) / FLOW.segments
        starts = (places * (self.fields - FLOW.frames + 1)).astype(int)
        stacks = [[self.field(start + each) for each in range(FLOW.frames)] for start in starts]
        left, top, width, height = multi_scale(*stacks[0][0].shape[1::-1], rng)
        cropped = [[f[top : top + height, left : left + width] for f in each] for each in stacks]
        sample = torch.stack([usual_way.flow_tensor(each, (FLOW.size,) * 2) for each in cropped], 1)
        if rng.random() < 0.5:
            sample = sample.flip(-1)
            sample[::2] *= -1
        return usual_way.without_mean(sample)


def usual_top1(videos: Path, scratch: Path) -> float:
    classes = sorted(folder.name for folder in (videos / "train").iterdir())
    paths = {subset: sorted(videos.glob(f"{subset}/*/*.mp4")) for subset in ("train", "test")}
    folders = {
        subset: [Folder(p, scratch / p.stem) for p in each] for subset, each in paths.items()
    }
    labels = {
        s: np.array([classes.index(p.parent.name) for p in each]) for s, each in paths.items()
    }
    torch.manual_seed(0)
    network = build_network(MODEL, len(classes))
    network.initialise()
    _train_flow(network.pathways["flow"], folders["train"], torch.from_numpy(labels["train"]))
    rgb, flow = (network.pathways[name].eval() for name in ("rgb", "flow"))
    with torch.inference_mode():
        features = {
            subset: torch.cat([rgb.features(folder.stills()[None]) for folder in each]).numpy()
            for subset, each in folders.items()
        }
        fields = [[folder.field(n) for n in range(folder.fields)] for folder in folders["test"]]
        views = (usual_way.flow_views(each, FLOW, MODEL.test.clips) for each in fields)
        by_motion = np.stack([flow(each).logits.softmax(1).mean(0) for each in views])
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    by_looks = probe.fit(features["train"], labels["train"]).predict_proba(features["test"])
    return 100 * float(np.mean((by_looks + by_motion).argmax(1) == labels["test"]))


def _train_flow(pathway, folders: list[Folder], labels: torch.Tensor) -> None:
    recipe, rng = MODEL.train, np.random.default_rng(0)
    per_epoch = len(folders) // recipe.batch_size
    optimizer = torch.optim.AdamW(pathway.parameters(), weight_decay=recipe.weight_decay)
    steps = recipe.epochs * per_epoch
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, recipe.lr, steps, pct_start=0.1)
    for _ in range(recipe.epochs):
        order = rng.permutation(len(folders))[: per_epoch * recipe.batch_size]
        for batch in np.split(order, per_epoch):
            logits = pathway(torch.stack([folders[row].sample(rng) for row in batch])).logits
            torch.nn.functional.cross_entropy(logits, labels[batch], label_smoothing=0.1).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as jpegs:
        Path(sys.argv[1], "top1").write_text(str(usual_top1(Path(sys.argv[1]), Path(jpegs))))
