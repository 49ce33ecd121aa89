"""Every shipped study at reduced size, in which every variant must learn."""

from collections import Counter
from contextlib import chdir
from math import comb

import pytest

import stand_ins
from actionmill.models.catalog import Catalog
from actionmill.storage.files import read_csv
from actionmill.workflow.plan.study import variants_of
from actionmill.workflow.project import init, template
from projects import Project

SHIPPED = Catalog(template() / "params.yaml")


@pytest.fixture(scope="module")
def papers(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("papers"))
    init(project.root)
    stand_ins.lay_out(project.root / "data/raw")
    project.set("models", {})
    project.set("experiments.demo", [])
    for name, settings in stand_ins.REDUCED.items():
        project.set(f"models.{name}", settings)
    project.set("index.folds", 2)
    return project


def assert_learned(rows, experiments):
    assert [row["experiment"] for row in rows] == experiments
    assert {row["experiment"]: row["top1"] for row in rows if row["top1"] < 80} == {}


def clips_tested_in(papers, experiment):
    rows = read_csv(papers.root / f"reports/{experiment}/predictions.csv")
    return papers.report(experiment)["dataset"], frozenset((r["split"], r["video"]) for r in rows)


@pytest.mark.parametrize("name", SHIPPED.studies)
def test_shipped_study(papers, name):
    study = SHIPPED.studies[name]
    if len(study.models) > 2 or study.sweep:  # a second dataset or seed would show nothing more
        study = study.model_copy(update={"datasets": study.datasets[:1], "seeds": None})
        papers.set(f"studies.{name}", study.model_dump(mode="json"))
    summary = papers.build(f"reports/studies/{name}.json")
    rows = summary["rows"]
    with chdir(papers.root):
        assert_learned(rows, list(variants_of(name, Catalog())))
    assert all(row["reduced"] and row["published"] is None for row in rows)
    sizes = Counter(clips_tested_in(papers, row["experiment"]) for row in rows).values()
    pairs = sum(size - 1 if study.compare == "first" else comb(size, 2) for size in sizes)
    assert [each["within_noise"] for each in summary["comparisons"]] == [True] * pairs
    text = (papers.root / f"reports/studies/{name}.md").read_text()
    assert all(f"| {row['dataset']} | {row['model']} |" in text for row in rows)
    if name == "hdca-fusions":
        assert len(summary["comparisons"]) == 21
        assert len({papers.weights(row["experiment"]) for row in rows}) == 1
    if name == "hdca-ablation":
        assert [each["first"] for each in summary["comparisons"]] == ["hmdb51_hdca"] * 3
        assert "| hmdb51 | hdca-no-icl | 77.2 | official |" in text
    if name == "leak":
        assert [row["seeds"] for row in rows] == [[0, 1, 2]] * 4
        assert len({papers.weights(f"ucf11_dualstream+random{s}") for s in ("", "+seed1")}) == 2


def test_variants_outside_the_papers(papers):
    experiments = ["hmdb51_hdca-pretrained", "ucf50_hdca+group-kfold"]
    papers.set("studies.more", experiments)
    assert_learned(papers.build("reports/studies/more.json")["rows"], experiments)


def test_swept_value_that_the_paper_tried_counts_as_the_papers():
    assert SHIPPED.model("hdca-no-contrast+options.alpha=0.2") == SHIPPED.model("hdca-alpha0.2")
    assert SHIPPED.paper("hdca-no-contrast+options.alpha=0.4").claims["hmdb51"] == 77.2
    assert SHIPPED.paper("hdca+options.alpha=0.33").departures
