"""The commands that help to find what to label next."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import typer

from actionmill.cli.models import ModelFolder, Split
from actionmill.errors import InputError, printable
from actionmill.storage.files import as_text, check_new_output, file_digest, write_csv

Folder = Annotated[Path, typer.Argument(help="A folder of videos.")]

app = typer.Typer()


@app.command()
def suggest(
    model: ModelFolder,
    unlabelled: Folder,
    output: Annotated[Path, typer.Option("--output", "-o", help="A CSV file.")] = Path("next.csv"),
    count: Annotated[int, typer.Option(min=1, help="How many clips to choose.")] = 20,
    split: Split = None,
) -> None:
    """Choose the clips that are most worth labelling next, and write them as a label table."""
    from actionmill.datasets.scan import find_videos

    check_new_output(output, ".csv")
    videos = find_videos([unlabelled])
    import numpy as np

    from actionmill.cli.predictions import Batch, announced
    from actionmill.inference.search import choose_to_label
    from actionmill.runtime.progress import track

    loaded = announced(model, split)
    loaded.require_embeddings()
    seen = {sha256 for sha256, _, _ in loaded.card.seen}
    videos = [each for each in videos if not each.is_file() or file_digest(each) not in seen]
    if not videos:
        raise InputError(f"The model was trained on all videos in {unlabelled}. Give new ones.")
    batch = Batch(loaded, videos)
    if judged := list(track(batch.results(loaded.judge), "predicting", len(videos))):
        rows = np.array([verdict.probabilities for _, verdict in judged])
        vectors = np.array([verdict.embedding for _, verdict in judged])
        chosen = choose_to_label(rows, vectors, count, multi_label=loaded.has_several_labels)
        folder = unlabelled if unlabelled.is_dir() else unlabelled.parent
        table = (
            [
                judged[n][0].relative_to(folder).as_posix(),
                loaded.classes[rows[n].argmax()],
                f"{rows[n].max():.3f}",
                "model",
            ]
            for n in chosen
        )
        write_csv(output, ["video", "label", "probability", "labelled_by"], table)
        print(
            printable(f"Wrote {len(chosen)} of {len(judged)} clips to {output}."),
            "The labels are the model's guesses: check each one before you train on it.",
        )
    batch.check()


@app.command()
def similar(
    model: ModelFolder,
    clip: Annotated[Path, typer.Argument(help="The example.")],
    folder: Folder,
    top: Annotated[int, typer.Option(min=1, help="How many to give.")] = 10,
    start: Annotated[float | None, typer.Option(help="The example's start, in seconds.")] = None,
    end: Annotated[float | None, typer.Option(help="The example's end, in seconds.")] = None,
    split: Split = None,
) -> None:
    """Print the clips, or the moments of long videos, that are most like an example, as CSV."""
    from actionmill.datasets.scan import find_videos

    videos = find_videos([folder])
    import numpy as np

    from actionmill.cli.predictions import Batch, announced
    from actionmill.inference.search import Window, most_similar, windows_of
    from actionmill.inference.timeline import default_window
    from actionmill.runtime.progress import track
    from actionmill.video.container import facts_of

    loaded = announced(model, split)
    loaded.require_embeddings()
    example = np.asarray(loaded.judge(clip, start=start, end=end).embedding)
    length = default_window((end or facts_of(clip).seconds) - (start or 0))
    files = Batch(loaded, videos)
    windows = [
        window
        for video, facts in files.results(facts_of)
        for window in windows_of(video, facts.seconds, length)
        if not (video.samefile(clip) and window.overlaps(Window(video, start, end)))
    ]
    batch = Batch(loaded, windows)
    results = batch.results(lambda w: loaded.judge(w.video, start=w.start, end=w.end).embedding)
    vectors = dict(track(results, "comparing", len(windows)))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["video", "start", "end", "similarity"])
    table = np.reshape(np.array(list(vectors.values())), (-1, len(example)))
    for window, similarity in most_similar(example, list(vectors), table, top):
        name = as_text(printable(str(window.video)))
        writer.writerow([name, window.start, window.end, round(similarity, 3)])
    files.check()
    batch.check()
