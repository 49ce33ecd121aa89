"""Imports a user's network file so that it gets its own helper modules, and no other model's."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from actionmill.errors import InputError
from actionmill.storage.files import digest
from actionmill.storage.source_code import import_folders, imported_files, is_actionmills


@contextmanager
def imported(path: Path, project: Path) -> Iterator[ModuleType]:
    """The network's module. While the block runs, imports look beside it and in the project first.

    Two projects may each have a layers.py, and Python knows modules by name alone. So modules
    with the names of this network's files are set aside for the time of the block.
    """
    folders, files = import_folders(path, project)[:2], imported_files(path, project)
    name = f"network_{digest(str(files[0]))[:8]}"
    names = {name} | {
        file.relative_to(folder).parts[0].removesuffix(".py")
        for file in files[1:]
        for folder in folders
        if file.is_relative_to(folder) and not is_actionmills(file)
    }
    others = {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in names}
    # Python takes cached bytecode for current after an edit of equal length in the same second.
    for file in (each for each in files if not is_actionmills(each)):
        with suppress(OSError):
            Path(importlib.util.cache_from_source(str(file))).unlink()
    before = list(sys.path)
    sys.path[:0] = map(str, folders)
    try:
        # As a package, so that `from . import layers` works too.
        spec = importlib.util.spec_from_file_location(
            name, files[0], submodule_search_locations=[str(folders[0])]
        )
        assert spec
        assert spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            steps = traceback.extract_tb(error.__traceback__)
            own = [step for step in steps if Path(step.filename) in files]
            place = f"{own[-1].filename}, line {own[-1].lineno}" if own else path
            raise InputError(f"{place}: {type(error).__name__}: {error}. Correct it.") from None
        yield module
    finally:
        sys.modules.update(others)
        # A helper that is imported inside `forward` must still be found then.
        late = [str(each) for each in folders if not names <= sys.modules.keys()]
        sys.path[:] = before + [each for each in late if each not in before]
