"""Finds the source of the user's own modules, which no worker has installed."""

import ast
import importlib.util
import os
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ._unpickling import Sources

_NEVER_LOCAL = {"__main__", "cloudpickle", "rollq", "rollq_host", "rollq_programs"}


def is_local(module: str) -> bool:
    return bool(_local_files(module.partition(".")[0]))


def local_sources(modules: Iterable[str]) -> Sources:
    """Of those modules that are local, with their whole packages and all that those import."""
    sources: Sources = {}
    ahead, seen = {module.partition(".")[0] for module in modules}, set()
    while ahead:
        seen.add(top := ahead.pop())
        for name, path in _local_files(top).items():
            text = _text_of(path)
            inside = path.is_relative_to(Path.cwd())
            sources[name] = (str(path.relative_to(Path.cwd()) if inside else path), text)
            ahead |= set(_imports_in(text)) - seen
    return dict(sorted(sources.items()))


def _text_of(path: Path) -> str:
    """A folder without __init__.py is an empty package."""
    try:
        return importlib.util.decode_source(path.read_bytes())
    except FileNotFoundError:
        return ""
    except (SyntaxError, UnicodeError) as error:
        return f"raise ImportError({f'{path}: {error}'!r})"


def _imports_in(text: str) -> Iterator[str]:
    # A broken file matters only if it is imported.
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
                yield node.module.partition(".")[0]


def _local_files(top: str) -> dict[str, Path]:
    """The file of each module in a package. Compiled code has to be installed on the workers."""
    try:
        spec = None if top in _NEVER_LOCAL else importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return {}
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        path = Path(spec.origin or "").absolute()
        return {top: path} if path.suffix == ".py" and not _is_installed(path) else {}
    files: dict[str, Path] = {}
    for folder in (Path(folder).absolute() for folder in spec.submodule_search_locations):
        if _is_installed(folder):
            return {}
        files |= _package_files(top, folder)
    return {} if any(path.suffix == ".so" for path in files.values()) else files


def _package_files(package: str, folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()) if os.access(folder, os.R_OK) else []:
        name = f"{package}.{path.name.partition('.')[0]}"
        if path.is_dir():
            is_loop = folder.resolve().is_relative_to(path.resolve())
            if path.name.isidentifier() and not is_loop and not (path / "pyvenv.cfg").exists():
                files |= _package_files(name, path)
        elif path.suffix == ".py" and path.stem.isidentifier():
            files[package if path.stem == "__init__" else name] = path
        elif path.match("*.cpython-*.so") or path.match("*.abi3.so"):
            files[name] = path
    return {package: folder / "__init__.py"} | files if files else {}


def _is_installed(path: Path) -> bool:
    folder = path.parent
    return (
        folder.name in ("site-packages", "dist-packages")
        or folder.resolve() == Path(sysconfig.get_path("stdlib")).resolve()
        or any(folder.glob("*.dist-info"))
    )
