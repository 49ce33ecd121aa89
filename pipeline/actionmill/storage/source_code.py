"""Finds and hashes the code that a network's file imports, without running any of it."""

import ast
import site
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from actionmill.errors import InputError
from actionmill.storage.files import digest

_PACKAGE = Path(__file__).resolve().parents[1]


def source_key(path: Path) -> str:
    """A digest of a network's file, and of the user's and actionmill's model code that it imports.

    Comments, docstrings and layout do not count.
    """
    return digest([plain_code(file) for file in imported_files(path, Path())])


def own_code(path: Path, project: Path) -> dict[str, str]:
    """The digest of each file of the user's in a network's code, by its path in the project."""
    folders = import_folders(path, project)
    return {
        _name_in(file, folders[1:]): digest(plain_code(file))
        for file in imported_files(path, project)
        if not is_actionmills(file)
    }


def import_folders(path: Path, project: Path) -> list[Path]:
    """Where a network's own modules may be: beside it, in the project, or on Python's path."""
    installed = [Path(each).resolve() for each in (sys.base_prefix, site.getusersitepackages())]
    installed += [Path(each).resolve() for each in site.getsitepackages()]
    on_path = [Path(each).resolve() for each in sys.path]
    own = [each for each in on_path if not any(map(each.is_relative_to, installed))]
    return [path.resolve().parent, project.resolve(), *own]


def imported_files(path: Path, project: Path) -> list[Path]:
    """`path`, and every file of the user's or of actionmill's models that importing it runs."""
    folders, files = import_folders(path, project), [path.resolve()]
    for file in files:
        own_folders = [] if is_actionmills(file) else folders
        files += [each for each in dict.fromkeys(_imports(file, own_folders)) if each not in files]
    return files


def is_actionmills(file: Path) -> bool:
    return file.is_relative_to(_PACKAGE)


def plain_code(file: Path) -> str:
    """A file's code without comments, docstrings and layout."""
    return ast.unparse(_WithoutDocstrings().visit(parse(file)))


def parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None


def imported_modules(file: Path) -> Iterator[tuple[int, str]]:
    """The leading dots and the name of each module that a file may import."""
    for node in ast.walk(parse(file)):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names)
            yield from ((node.level, name) for name in [node.module or "", *names])
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (
                (0, str(each.value)) for each in node.args if isinstance(each, ast.Constant)
            )


def _imports(file: Path, folders: Sequence[Path]) -> Iterator[Path]:
    for dots, module in imported_modules(file):
        parts = module.split(".")
        if dots:
            yield from _files_along(file.parents[dots - 1], ["", *parts])
        elif parts[:2] == ["actionmill", "models"]:
            yield from _files_along(_PACKAGE / "models", parts[2:])
        elif parts[0] not in (*sys.stdlib_module_names, "actionmill"):
            yield from next(filter(None, (_files_along(each, parts) for each in folders)), [])


def _files_along(folder: Path, parts: Sequence[str]) -> list[Path]:
    """Importing a.b runs a/__init__.py as well."""
    stems = (folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts)))
    files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
    return list(filter(Path.is_file, files))


def _name_in(file: Path, folders: Sequence[Path]) -> str:
    inside = (file.relative_to(folder) for folder in folders if file.is_relative_to(folder))
    return next(inside, Path(file.name)).as_posix()


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node
