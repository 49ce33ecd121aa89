"""An experiment's page, from its report and the frames of its mistakes."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from actionmill.report import confusion, figures
from actionmill.report.advice import (
    Advice,
    curve_figure,
    describe_curve,
    precision_figure,
    shortcut_warning,
    shortcuts_table,
    thresholds_table,
)
from actionmill.report.auto_tables import auto_tables
from actionmill.report.html import write_page
from actionmill.report.media import Panel
from actionmill.report.predictions import ClipPrediction, Predictions
from actionmill.report.tables import Cell, Table

Report = Mapping[str, Any]

_PROTOCOLS = {
    "official": "the dataset's own lists",
    "given": "your own training and test subsets",
    "by-source": "a random split that keeps each source on one side",
    "group-kfold": "each source is tested once, by a model that was trained on the others",
    "random": "a random split of clips, whatever their source",
    "kfold": "folds of clips, whatever their source",
}


def write_experiment_page(
    page: Path,
    report: Report,
    predictions: Predictions,
    *,
    history: pd.DataFrame,
    examples: Mapping[ClipPrediction, Sequence[Panel]],
    advice: Advice,
    frame_caps: Mapping[str, int],
    code: str,
) -> None:
    is_large = len(predictions.classes) > confusion.MAX_NAMED_CLASSES
    order = confusion.clustered_classes(predictions) if is_large else None
    streams = list(report["splits"][0]["pathways"])
    losses = {"loss": "training", "val_loss": "validation"}
    accuracies = {"train_top1": "training", "val_top1": "validation"}
    write_page(
        page,
        "experiment",
        report=report,
        protocol=_PROTOCOLS.get(report["protocol"], ""),
        predictions=predictions,
        sources=len(set(predictions.table["source"])),
        matrix=confusion.named_matrix(predictions, confusion.named_classes(predictions)),
        matrix_map=order and confusion.matrix_map(predictions, order),
        map_cells=order and confusion.map_cells(predictions, order),
        most_named=confusion.MAX_NAMED_CLASSES,
        examples=examples,
        advice=advice,
        warning=shortcut_warning(advice.shortcuts, report),
        shortcuts=advice.shortcuts and shortcuts_table(advice.shortcuts, report),
        curve=advice.curve and curve_figure(advice.curve, predictions.classes),
        curve_says=advice.curve and describe_curve(advice.curve),
        precision=advice.held_out and precision_figure(advice.held_out, predictions.classes),
        thresholds=advice.held_out and thresholds_table(advice.held_out, predictions.classes),
        loss=len(history) and figures.curves(history, losses, "Loss"),
        accuracy=len(history) and figures.curves(history, accuracies, "Accuracy (%)"),
        reliability=figures.reliability(predictions.calibration),
        tables=auto_tables(report)
        if "suspect_labels" in report
        else [_streams_table(report, streams), _cost_table(report)],
        settings=_yaml({"frames": frame_caps, "models": {_plain_name(report): report["settings"]}}),
        code=code,
    )


def _streams_table(report: Report, streams: Sequence[str]) -> Table:
    rows: list[dict[str, Cell]] = [
        {
            "Split": split["split"],
            "Accuracy": split["top1"],
            **{f"{name} alone": split["pathways"][name] for name in streams if len(streams) > 1},
            **{f"{name} weight": f"{w:.2f}" for name, w in split["stream_weights"].items()},
            "Training clips": split["n_train"],
            "Validation clips": split["n_val"],
            "Test clips": split["n_test"],
        }
        for split in report["splits"]
    ]
    caption = "Percent. A stream is one of the model's classifiers; their answers are combined."
    return Table("streams", "Each split and stream", caption if len(streams) > 1 else "", rows)


def _cost_table(report: Report) -> Table:
    def row(split: Report) -> dict[str, Cell]:
        run = split["training"]
        seconds = run["step_seconds"] + run["data_wait_seconds"]
        return {
            "Split": split["split"],
            "Parameters": f"{run['parameters']:,}",
            "GMAC": f"{run['gmacs']:.3g}",
            "Kept epoch": f"{run['kept_epoch']} of {run['epochs']}",
            "Minutes": run.get("seconds", seconds) / 60,
            "Clips per second": split["n_train"] * run["epochs"] / seconds if seconds else None,
            "Data wait (%)": 100 * run["data_wait_seconds"] / seconds if seconds else None,
            "Hardware": run["hardware"],
        }

    caption = (
        "GMAC is billions of multiply-adds in one sample's forward pass. "
        "Minutes cover all streams; the other times are those of the training steps."
    )
    return Table("cost", "Cost", caption, list(map(row, report["splits"])))


def _plain_name(report: Report) -> str:
    """The model's name in params.yaml, without a +protocol or +seed suffix."""
    return report["model"].partition("+")[0]


def _yaml(content: object) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.width = 100
    yaml.dump(content, text)
    return text.getvalue()
