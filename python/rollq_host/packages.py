"""Imports the installed packages that an environment will need, and runs no file of the user's."""

import ast
import contextlib
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

from .registries import Registered, gymnasium_id, pettingzoo_id
from .wire import KINDS, Message


class _EndOfImportsError(Exception):
    """A statement came that may change what later imports do, such as setting a variable."""


def import_packages_of(env: Message) -> None:
    # Each host imports again, and reports what goes wrong then.
    with contextlib.suppress(Exception, SystemExit):
        for module in _modules_of(env):
            importlib.import_module(module)


def _modules_of(env: Message) -> Iterator[str]:
    place, _, name = env["id"].rpartition(":")
    if place.endswith(".py"):
        yield from _leading_imports(Path(place), set())
    elif place:
        yield from _installed(place, [Path()], set())
    elif KINDS[env["kind"]] == "pettingzoo":
        pettingzoo_id(name)
    elif isinstance(found := gymnasium_id(name), Registered):
        entry_point = sys.modules["gymnasium"].spec(found.id).entry_point
        yield entry_point.partition(":")[0]


def _installed(module: str, folders: list[Path], seen: set[Path]) -> Iterator[str]:
    """The module itself, or what it imports if it is among the user's files."""
    parts = module.split(".")
    for folder in folders:
        if (folder / parts[0]).is_dir() or (folder / f"{parts[0]}.py").is_file():
            for depth in range(1, len(parts) + 1):
                path = folder.joinpath(*parts[:depth])
                for file in filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))):
                    yield from _leading_imports(file, seen)
            return
    yield module


def _leading_imports(file: Path, seen: set[Path]) -> Iterator[str]:
    if file.resolve() in seen:
        return
    seen.add(file.resolve())
    # A package's own name is found above it.
    folders = list(file.parents) if not file.is_absolute() else [file.parent, Path()]
    for statement in ast.parse(file.read_bytes()).body:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                yield from _installed(alias.name, folders, seen)
        elif isinstance(statement, ast.ImportFrom) and statement.module and statement.level == 0:
            yield from _installed(statement.module, folders, seen)
        elif not _only_defines(statement):
            raise _EndOfImportsError


def _only_defines(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.FunctionDef | ast.ClassDef)
