"""Shows a run in TensorBoard, and in any tracking service, while it trains."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tensorboard.summary import Writer

from actionmill.config.settings import Runtime
from actionmill.runtime import ranks
from actionmill.runtime.tracking import tracked_run
from actionmill.storage.paths import RunFolder
from actionmill.training.checkpoints import Figures


@contextmanager
def live_curves(
    run: RunFolder, runtime: Runtime, settings: Mapping[str, Any]
) -> Iterator[Callable[[Figures], None]]:
    """A function that draws one epoch's figures, in `logs/tensorboard/<experiment>/<split>`."""
    if ranks.rank():
        yield lambda figures: None
        return
    folder = Path("logs/tensorboard", *run.path.parts[-2:])
    # The loop repeats the epochs that it resumes from, and those after its checkpoint are void.
    shutil.rmtree(folder, ignore_errors=True)
    tracking = tracked_run(runtime.tracking, "/".join(run.path.parts[-2:]), settings)
    with closing(Writer(str(folder))) as writer, tracking as log_figures:

        def draw(figures: Figures) -> None:
            for name in figures.keys() - {"epoch"}:
                writer.add_scalar(name, figures[name], int(figures["epoch"]))
            writer.flush()
            log_figures(figures, int(figures["epoch"]))

        yield draw
