"""The tables that only `auto`'s page has: its splits and its candidates."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from actionmill.report.tables import Cell, Table


def auto_tables(report: Mapping[str, Any]) -> list[Table]:
    tables = [_splits_table(report), _candidates_table(report)]
    return [table for table in tables if table.rows]


def _splits_table(report: Mapping[str, Any]) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "Split": split["split"],
            "Accuracy": split["top1"],
            "Training clips": split["n_train"],
            "Test clips": split["n_test"],
            "Encoders kept": ", ".join(n for n, share in split["stream_weights"].items() if share),
            "GMAC": f"{split['training']['gmacs']:.3g}",
        }
        for split in report["splits"]
    ]
    caption = "GMAC is billions of multiply-adds in the kept encoders, for one short clip."
    return Table("streams", "Splits", caption, rows)


def _candidates_table(report: Mapping[str, Any]) -> Table:
    every = [each for split in report["splits"] for each in split["training"]["candidates"]]
    means = pd.DataFrame(every).groupby(["encoder", "pooling"], as_index=False).mean()
    rows: list[dict[str, Cell]] = [
        {
            "Encoder": each["encoder"],
            "Output": each["pooling"],
            "Accuracy alone": each["accuracy"],
            "Weight (%)": 100 * each["share"],
        }
        for each in means.sort_values("share", ascending=False).to_dict("records")
    ]
    caption = "From cross-validation inside the training set, with sources and scenes held apart."
    return Table("candidates", "Pretrained encoders that were tried", caption, rows)
