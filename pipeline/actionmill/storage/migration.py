"""Opens models in formats 1 and 2, as releases up to 0.3.0 stored them. Nothing is rewritten.

Those have no inference.json. Their test views and the kind of their fusion are in the
experiment's file (format 2) or in its report (format 1), and the fusion was fitted on loading.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from actionmill.storage.files import digest, read_json
from actionmill.storage.model_folder import Inference, read_experiment
from actionmill.storage.paths import RunFolder
from actionmill.storage.source_code import imported_modules, plain_code

# The `test` settings of those releases' recipes, for a model that was moved away from its report.
_TEST_VIEWS: dict[str, dict[str, Any]] = {
    "htb_resnest": {"clips": 10, "crops": 1},
    "dualstream": {"clips": 1, "crops": 1, "enlarge": 1},
    "twostream": {"clips": 10, "crops": 1, "enlarge": 1},
}


def is_needed(run: RunFolder) -> bool:
    return read_json(run.card)["format"] < 3 and not run.inference.exists()


def inference_of(run: RunFolder, fit_fusion: Callable[[Any], dict[str, Any]]) -> Inference:
    """`fit_fusion` fits a kind of fusion on the run's stored scores."""
    card, folder = read_json(run.card), run.path.resolve().parent
    report = folder.parent.parent / "reports" / f"{folder.name}.json"
    has_scores = run.scores.exists()
    if told := read_experiment(run) or (report.exists() and has_scores and read_json(report)):
        test, kind = told["settings"]["test"], told["settings"]["fusion"]
    else:
        held_out_to_fuse = card["validated_on"] and card["settings"]["train"]["keep"] == "last"
        test = _TEST_VIEWS.get(card["settings"]["network"], {})
        kind = "fitted" if held_out_to_fuse and has_scores else "average"
    return Inference(test, fit_fusion(kind) if has_scores else {"kind": kind})


def changed_code(network: str, project: Path, stored_digest: str | None) -> str | None:
    """Names a user's network if its code differs from what the model was trained with.

    Format 1 has no digest. Format 2 has one for the file and the plain modules that it reaches.
    """
    files = [project / network]
    for file in files:
        modules = (name for _, name in imported_modules(file) if name)
        found = (file.parent / f"{name.replace('.', '/')}.py" for name in modules)
        files += [each for each in dict.fromkeys(found) if each.is_file() and each not in files]
    if stored_digest in (None, digest(list(map(plain_code, files)))):
        return None
    return f"{network}, with the files that it imports,"
