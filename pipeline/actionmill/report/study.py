"""A study's results, and its tables."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean, stdev
from typing import Any

from actionmill.config.settings import Study
from actionmill.models.catalog import Paper
from actionmill.models.suffixes import Variant
from actionmill.report.comparison import Experiment, compare, pair_with_first
from actionmill.report.tables import Cell, Table, format_interval, format_setting

FORMAT = 1
METRICS = {
    "top1": "Top-1",
    "mean_class_accuracy": "Mean class accuracy",
    "top5": "Top-5",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}


def summarise_study(
    name: str,
    study: Study,
    experiments: Sequence[Experiment],
    papers: Mapping[str, Paper | None],
    variants: Mapping[str, Variant],
) -> dict[str, Any]:
    pairs = (
        pair_with_first(experiments) if study.compare == "first" else combinations(experiments, 2)
    )
    rows = [
        summarise_experiment(each, papers[each.name]) | variants[each.name]._asdict()
        for each in experiments
    ]
    if study.sweep and study.choose_best:
        _choose_on_validation(rows)
    return {
        "format": FORMAT,
        "study": name,
        "about": study.about,
        "columns": study.columns,
        "rows": rows,
        "comparisons": compare(pairs),
    }


def _choose_on_validation(rows: Sequence[dict[str, Any]]) -> None:
    """Marks one row for each model and dataset. Of equals, it is the first."""
    for key in {(row["dataset"], row["model"]) for row in rows}:
        own = [row for row in rows if (row["dataset"], row["model"]) == key]
        max(own, key=lambda row: row["val_top1"] or 0)["chosen"] = True


def summarise_experiment(experiment: Experiment, paper: Paper | None) -> dict[str, Any]:
    """One row of a study's JSON: the metrics in percent, averaged over the seeds."""
    reports, first = experiment.reports, experiment.reports[0]
    splits = [split for report in reports for split in report["splits"]]
    averaged = [*METRICS, "top2", "top3", "top4", "majority_baseline"]
    validated = [split["val_top1"] for split in splits if split.get("val_top1") is not None]
    claim = paper.claims.get(first["dataset"]) if paper else None
    return {
        "experiment": experiment.name,
        "dataset": first["dataset"],
        "model": experiment.name.removeprefix(f"{first['dataset']}_"),
        "protocol": first["protocol"],
        "seeds": [report["settings"]["train"]["seed"] for report in reports],
        **{
            key: None if first[key] is None else fmean(report[key] for report in reports)
            for key in averaged
        },
        "top1_interval": experiment.interval,
        **{
            f"{key}_sd": stdev(report[key] for report in reports)
            if len(reports) > 1 and first[key] is not None
            else None
            for key in METRICS
        },
        "val_top1": fmean(validated) if validated else None,
        "swept": {},
        "chosen": False,
        "published": first["published"],
        "claim": {"top1": claim, "protocol": paper.protocol} if paper and claim else None,
        "pathways": {
            name: fmean(split["pathways"][name] for split in splits)
            for name in splits[0]["pathways"]
        },
        **{
            key: sum(split[key] for split in first["splits"])
            for key in ("n_test", "n_test_with_sibling_in_training")
        },
        **{key: splits[0]["training"][key] for key in ("parameters", "gmacs")},
        **{key: first[key] for key in ("partial", "reduced")},
    }


def study_tables(summary: Mapping[str, Any]) -> Iterator[Table]:
    rows = summary["rows"]
    yield Table(
        "results",
        "Results",
        "Percent, the mean over splits and seeds; SD is top-1's over the seeds, and the interval "
        "includes it. The majority baseline always predicts the most frequent class. Leaked counts "
        "the test clips with a same-source clip or a copy in training. Published is the paper's "
        "claim, given only for a whole run with the paper's settings and protocol.",
        [
            {
                "Dataset": row["dataset"],
                "Model": row["model"],
                **{key: format_setting(row["swept"][key]) for key in row["swept"]},
                **(_choice(row) if any(each["chosen"] for each in rows) else {}),
                "Protocol": row["protocol"],
                "Top-1": row["top1"],
                "95% interval": format_interval(row["top1_interval"]),
                "SD": row["top1_sd"],
                "Majority baseline": row["majority_baseline"],
                "Published": row["published"] and str(row["published"]),
                "Run": ", ".join(key for key in ("partial", "reduced") if row[key]) or "whole",
                "Leaked": f"{row['n_test_with_sibling_in_training']:,} of {row['n_test']:,}",
                **{title: row[key] for key, title in METRICS.items() if key != "top1"},
                "Parameters (M)": f"{row['parameters'] / 1e6:.3g}",
                "GMAC": f"{row['gmacs']:.3g}",
                "Each pathway": _each_pathway(row["pathways"]),
            }
            for row in rows
        ],
    )
    if summary["comparisons"]:
        yield comparison_table(summary["comparisons"])
    if unmatched := [row for row in rows if row["claim"] and not row["published"]]:
        yield Table(
            "claims",
            "Claims that these runs do not test",
            "The runs above are partial, reduced or under another protocol.",
            [
                {
                    "Dataset": row["dataset"],
                    "Model": row["model"],
                    "Published": str(row["claim"]["top1"]),
                    "The paper's protocol": row["claim"]["protocol"],
                }
                for row in unmatched
            ],
        )


def comparison_table(comparisons: Sequence[Mapping[str, Any]]) -> Table:
    return Table(
        "comparisons",
        "Paired tests",
        "Lead is the second's top-1 over the first's, on the same clips. p (sources) swaps the "
        "models on whole sources and, with several seeds, is no less than a t-test over them "
        "gives; it has Holm's correction. p (runs) is a t-test over splits and seeds.",
        [
            {
                "First": each["first"],
                "Second": each["second"],
                "Lead": each["lead"],
                "p (sources)": f"{each['p_sources']:.2g}",
                "p (runs)": None if each["p_runs"] is None else f"{each['p_runs']:.2g}",
                "Verdict": "within noise" if each["within_noise"] else "real",
            }
            for each in comparisons
        ],
    )


def _choice(row: Mapping[str, Any]) -> dict[str, Cell]:
    return {"Validation top-1": row["val_top1"], "Chosen": "yes" if row["chosen"] else None}


def _each_pathway(top1: Mapping[str, float]) -> str | None:
    return ", ".join(f"{name} {each:.1f}" for name, each in top1.items()) if len(top1) > 1 else None
