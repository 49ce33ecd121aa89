"""A study's part of the graph: one table on top of its experiments' reports."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

from actionmill.errors import InputError
from actionmill.models.catalog import Catalog
from actionmill.models.suffixes import Variant, suffix_for
from actionmill.storage.paths import ReportFiles, StudyFiles
from actionmill.workflow.jobs import Job, StudyJob
from actionmill.workflow.plan.base import Plan
from actionmill.workflow.plan.experiment import split_experiment
from actionmill.workflow.plan.task import Task


def variants_of(study: str, catalog: Catalog) -> dict[str, Variant]:
    """Each row of the study's table: its experiments crossed with its sweep."""
    settings, variants = catalog.study(study), {}
    for row, values in product(settings.rows, product(*settings.sweep.values())):
        dataset, model = split_experiment(row, catalog)
        swept = dict(zip(settings.sweep, values, strict=True))
        suffixes = "".join(suffix_for(*each) for each in swept.items())
        plain = catalog.model(model + suffixes, dataset)
        if swept and settings.choose_best and not (plain.is_auto or plain.holds_out):
            suffixes += suffix_for("hold_out", True)
        variants[row + suffixes] = Variant(model, swept)
    return variants


def experiments_of(study: str, catalog: Catalog) -> dict[str, list[str]]:
    """For each row, its experiment under each seed. The model's own seed needs no suffix."""
    experiments = {}
    for row in variants_of(study, catalog):
        dataset, model = split_experiment(row, catalog)
        own = catalog.model(model, dataset).train.seed
        seeds = dict.fromkeys(catalog.study(study).seeds or [own])
        experiments[row] = [row if seed == own else f"{row}+seed{seed}" for seed in seeds]
    return experiments


def study_task(name: str, catalog: Catalog, plan_of: Callable[[str], Plan]) -> Task[Job]:
    plans = {row: list(map(plan_of, names)) for row, names in experiments_of(name, catalog).items()}
    files, study = StudyFiles(Path("reports/studies", f"{name}.json")), catalog.study(name)
    every = [plan for per_seed in plans.values() for plan in per_seed]
    if others := [plan.name for plan in every if not plan.has_top1]:
        raise InputError(
            f"params.yaml: the study {name} compares top-1 accuracy, which {others[0]} does not "
            "have. Remove it, and compare its report by itself."
        )
    reports = {row: [ReportFiles(plan.report.target) for plan in plans[row]] for row in plans}
    papers = {row: per_seed[0].paper for row, per_seed in plans.items()}
    return every[0].data.task(
        StudyJob(study, reports, papers, files, variants_of(name, catalog)),
        files.summary,
        files.folder / "study.stamp",
        files.all,
        keyed_on=study.model_dump(),
        sources=tuple(plan.report for plan in every),
    )
