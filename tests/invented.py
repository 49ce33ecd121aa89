"""Reports and pages of any size, from invented scores."""

import numpy as np
from scipy.special import softmax

from actionmill.datasets.clips import Clip
from actionmill.datasets.index import Index
from actionmill.evaluation.scores import Scores, write_scores
from actionmill.models.catalog import Catalog, Paper
from actionmill.storage.files import write_csv, write_json
from actionmill.storage.paths import ReportFiles, RunFolder
from actionmill.workflow.jobs import Context, PageJob, ReportJob
from actionmill.workflow.project import template
from actionmill.workflow.stages import page, report

MODEL = Catalog(template() / "params.yaml").model("hdca")


def experiment(root, classes, *, name="one", per_class=12, splits=1, skill=3.0):
    """Writes an experiment's report. Its model mixes up classes that are a few places apart."""
    rng, classes = np.random.default_rng(len(name)), sorted(classes)
    clips = [
        Clip(f"{label}/{n}.avi", (label,), f"{label}{n // 3}", ("test",) * splits, sha256="0")
        for label in classes
        for n in range(per_class)
    ]
    seen = [Clip(f"{label}/seen.avi", (label,), label, ("train",) * splits) for label in classes]
    Index("official", clips + seen, []).write(root / "index.csv")
    labels, folders = np.arange(len(classes)).repeat(per_class), []
    for split in range(1, splits + 1):
        logits = rng.normal(size=(2, len(clips), 1, 1, len(classes)))
        logits[:, range(len(clips)), ..., labels] += skill
        logits[:, range(len(clips)), ..., (labels + 7) % len(classes)] += (
            2.5 * (labels % 3 == 0)[:, None, None, None]
        )
        pathways = dict(zip(["spatial", "temporal"], softmax(3 * logits, -1), strict=True))
        run = RunFolder(root / f"models/{name}/split{split}")
        write_scores(run.scores, {"test": Scores([c.name for c in clips], labels, pathways)})
        epochs = [[n, 5 / n**0.5, 100 - 90 / n**0.7] for n in range(1, 201)]
        write_csv(run.history, ["epoch", "loss", "train_top1"], epochs)
        training = {"epochs": 200, "kept_epoch": 200, "step_seconds": 900, "data_wait_seconds": 9}
        training |= {"parameters": 10**7, "gmacs": skill, "hardware": "cpu", "versions": {}}
        card = {"trained_on": {}, "validated_on": {}, "stream_weights": {}, "frames": {}}
        write_json(run.card, card | {"split": split, "training": training})
        folders.append(run)
    files = ReportFiles(root / f"reports/demo_{name}.json")
    report.run(
        ReportJob(
            dataset="demo",
            model_name=name,
            model=MODEL,
            paper=Paper({"demo": 91.5}, ()),
            index_path=root / "index.csv",
            folders=folders,
            final=None,
            files=files,
        ),
        Context(),
    )
    return files


def page_of(files):
    """Writes the experiment's page, without clips."""
    path, name = files.summary.with_suffix(".html"), files.summary.stem.removeprefix("demo_")
    folders = {1: RunFolder(files.summary.parents[1] / f"models/{name}/split1")}
    page.run(
        PageJob(
            files=files,
            page=path,
            folders=folders,
            model=MODEL,
            code="",
            frames=None,
        ),
        Context(),
    )
    return path
