"""Shows a run in TensorBoard while it trains."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tensorboard.summary import Writer

from actionmill.runtime import ranks
from actionmill.storage.paths import RunFolder
from actionmill.training.checkpoints import Figures


@contextmanager
def live_curves(run: RunFolder) -> Iterator[Callable[[Figures], None]]:
    """A function that draws one epoch's figures, in `logs/tensorboard/<experiment>/<split>`."""
    if ranks.rank():
        yield lambda figures: None
        return
    folder = Path("logs/tensorboard", *run.path.parts[-2:])
    # The loop repeats the epochs that it resumes from, and those after its checkpoint are void.
    shutil.rmtree(folder, ignore_errors=True)
    with closing(Writer(str(folder))) as writer:

        def draw(figures: Figures) -> None:
            for name in figures.keys() - {"epoch"}:
                writer.add_scalar(name, figures[name], int(figures["epoch"]))
            writer.flush()

        yield draw
