"""Sets finished experiments against each other on the clips that they were all tested on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from actionmill.evaluation.significance import (
    accuracy_interval,
    holm,
    paired_t_p,
    sign_flip_p,
    widened_by_seeds,
)
from actionmill.storage.files import read_csv, read_json
from actionmill.storage.paths import ReportFiles

LEVEL = 0.05

Trial = tuple[str, str]  # split, clip


@dataclass(frozen=True)
class Contender:
    """An experiment, with one report for each seed."""

    name: str
    files: Sequence[ReportFiles]

    @cached_property
    def reports(self) -> list[dict[str, Any]]:
        return [read_json(each.summary) for each in self.files]

    @cached_property
    def predictions(self) -> list[dict[str, str]]:
        return [row for each in self.files for row in read_csv(each.predictions)]

    @cached_property
    def sources(self) -> dict[Trial, str]:
        return {(row["split"], row["video"]): row["group"] for row in self.predictions}

    @cached_property
    def hits(self) -> dict[Trial, float]:
        """For each test clip, the share of seeds that got it right."""
        rows = (row for row in self.predictions if row["label"] == row["predicted"])
        right = Counter((row["split"], row["video"]) for row in rows)
        return {trial: right[trial] / len(self.files) for trial in self.sources}

    @property
    def interval(self) -> tuple[float, float] | None:
        if len(self.reports) == 1:
            return self.reports[0]["top1_interval"]
        splits = [split for split, _ in self.sources]
        by_source = accuracy_interval(list(self.hits.values()), list(self.sources.values()), splits)
        return by_source and widened_by_seeds(by_source, self.by_seed)

    @property
    def by_seed(self) -> list[float]:
        return [report["top1"] for report in self.reports]

    @property
    def runs(self) -> list[float]:
        return [split["top1"] for report in self.reports for split in report["splits"]]

    def shares_clips_with(self, other: "Contender") -> bool:
        same_dataset = self.reports[0]["dataset"] == other.reports[0]["dataset"]
        return same_dataset and self.sources.keys() == other.sources.keys()


def against_first(contenders: Sequence[Contender]) -> list[tuple[Contender, Contender]]:
    """Pairs each contender with the earliest one that has the same test clips."""
    pairs: list[tuple[Contender, Contender]] = []
    firsts: list[Contender] = []
    for contender in contenders:
        if first := next(filter(contender.shares_clips_with, firsts), None):
            pairs.append((first, contender))
        else:
            firsts.append(contender)
    return pairs


def compare(pairs: Iterable[tuple[Contender, Contender]]) -> list[dict[str, Any]]:
    """A paired test for each pair with the same test clips. `lead` is the second's, in points."""
    pairs = [(first, second) for first, second in pairs if first.shares_clips_with(second)]
    corrected = holm([max(_p_over_sources(*pair), _p_over_seeds(*pair)) for pair in pairs]).tolist()
    results = []
    for (first, second), p in zip(pairs, corrected, strict=True):
        leads = [ours - theirs for ours, theirs in zip(second.runs, first.runs, strict=True)]
        results.append(
            {
                "first": first.name,
                "second": second.name,
                "lead": fmean(leads),
                "p_sources": p,
                "p_runs": paired_t_p(leads),
                "within_noise": p >= LEVEL,
            }
        )
    return results


def _p_over_seeds(first: Contender, second: Contender) -> float:
    """The clips say nothing of the luck of training, so a lead must hold over the seeds too."""
    leads = [ours - theirs for ours, theirs in zip(second.by_seed, first.by_seed, strict=True)]
    return paired_t_p(leads) or 0


def _p_over_sources(first: Contender, second: Contender) -> float:
    tested = Counter(split for split, _ in first.sources)  # top-1 weighs the splits alike
    differences = [(second.hits[t] - first.hits[t]) / tested[t[0]] for t in first.sources]
    return sign_flip_p(differences, list(first.sources.values()))
