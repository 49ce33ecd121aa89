"""Paired tests between finished experiments that have the same test clips."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from actionmill.evaluation.significance import (
    accuracy_interval,
    holm,
    paired_t_p,
    sign_flip_p,
    widen_by_seeds,
)
from actionmill.report.predictions import read_predictions
from actionmill.storage.files import read_json
from actionmill.storage.paths import ReportFiles

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Experiment:
    """A finished experiment's results, with one report for each seed."""

    name: str
    files: Sequence[ReportFiles]

    @cached_property
    def reports(self) -> list[dict[str, Any]]:
        return [read_json(each.summary) for each in self.files]

    @cached_property
    def clips(self) -> pd.DataFrame:
        """By split and test clip: its `source` number, and as `hit` the share of seeds right."""
        rows = pd.concat(read_predictions(each.predictions) for each in self.files)
        rows["hit"] = rows["label"] == rows["predicted"]
        # pandas cannot group by names that are not valid UTF-8.
        rows["clip"] = rows["clip"].map(ascii)
        rows["source"] = np.unique(rows["source"], return_inverse=True)[1]
        return rows.groupby(["split", "clip"]).agg({"source": "first", "hit": "mean"})

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of top-1 in percent, over both sources and seeds."""
        if len(self.reports) == 1:
            return self.reports[0]["top1_interval"]
        clips = self.clips.reset_index()
        by_source = accuracy_interval(clips["hit"], clips["source"], clips["split"])
        return by_source and widen_by_seeds(by_source, self.by_seed)

    @property
    def by_seed(self) -> list[float]:
        return [report["top1"] for report in self.reports]

    @property
    def by_run(self) -> list[float]:
        return [split["top1"] for report in self.reports for split in report["splits"]]

    def shares_clips_with(self, other: "Experiment") -> bool:
        same_dataset = self.reports[0]["dataset"] == other.reports[0]["dataset"]
        return same_dataset and self.clips.index.equals(other.clips.index)


def pair_with_first(experiments: Sequence[Experiment]) -> list[tuple[Experiment, Experiment]]:
    """Pairs each experiment with the earliest one that has the same test clips."""
    pairs: list[tuple[Experiment, Experiment]] = []
    firsts: list[Experiment] = []
    for experiment in experiments:
        if first := next(filter(experiment.shares_clips_with, firsts), None):
            pairs.append((first, experiment))
        else:
            firsts.append(experiment)
    return pairs


def compare(pairs: Iterable[tuple[Experiment, Experiment]]) -> list[dict[str, Any]]:
    """A paired test for each pair with the same test clips. `lead` is the second's, in points."""
    pairs = [(first, second) for first, second in pairs if first.shares_clips_with(second)]
    corrected = holm([max(_p_over_sources(*pair), _p_over_seeds(*pair)) for pair in pairs]).tolist()
    results = []
    for (first, second), p in zip(pairs, corrected, strict=True):
        leads = [ours - theirs for ours, theirs in zip(second.by_run, first.by_run, strict=True)]
        results.append(
            {
                "first": first.name,
                "second": second.name,
                "lead": fmean(leads),
                "p_sources": p,
                "p_runs": paired_t_p(leads),
                "within_noise": p >= SIGNIFICANCE_LEVEL,
            }
        )
    return results


def _p_over_seeds(first: Experiment, second: Experiment) -> float:
    """A t-test over the seeds, whose variance a test over clips cannot see; 0 for one seed."""
    leads = [ours - theirs for ours, theirs in zip(second.by_seed, first.by_seed, strict=True)]
    return paired_t_p(leads) or 0


def _p_over_sources(first: Experiment, second: Experiment) -> float:
    tested = first.clips.groupby("split")["hit"].transform("size")  # top-1 weighs splits alike
    return sign_flip_p((second.clips["hit"] - first.clips["hit"]) / tested, first.clips["source"])
