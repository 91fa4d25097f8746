"""Loads the pickled classes and functions of a script or notebook.

The client copies this text into each file that it generates, so a worker needs nothing of rollq.
"""

import base64
import importlib.machinery
import importlib.util
import io
import linecache
import pickle
import sys
import types
import zlib
from pathlib import Path
from typing import Any

# The path and the text of each module, by its name.
Sources = dict[str, tuple[str, str]]


def _remember_lines(file: str, lines: dict[int, str]) -> None:
    """Tracebacks then show these lines of a file that is not on this machine."""
    entry: Any = linecache.cache.get(file, ())
    lines = dict(enumerate(entry[2] if len(entry) > 2 else [], 1)) | lines
    listed = [lines.get(number, "\n") for number in range(1, max(lines, default=0) + 1)]
    linecache.cache[file] = (0, None, listed, file)


class _SourceLoader(importlib.machinery.SourceFileLoader):
    text = ""

    def get_code(self, fullname: str) -> types.CodeType:
        _remember_lines(self.path, dict(enumerate(io.StringIO(self.text), 1)))
        return compile(self.text, self.path, "exec", dont_inherit=True)


class _SourceFinder:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        # It stands for the folder that the script ran in, and has the job's other files.
        self._start = Path(__file__).absolute().parents[1]

    def find_spec(self, name: str, path: object, target: object = None) -> Any:
        if name not in self._sources:
            return None
        file, text = self._sources[name]
        loader = _SourceLoader(name, str(self._start / file))
        loader.text = text
        return importlib.util.spec_from_file_location(name, loader.path, loader=loader)


def _unpickle(what: str, python: str, encoded: str) -> dict[str, Any]:
    here = "{}.{}".format(*sys.version_info)
    if here != python:
        raise RuntimeError(
            f"{what} was pickled by Python {python}, and {sys.executable} is Python {here}. Use "
            f"Python {python} here (a worker takes --python, and a job env.python), or put that "
            'code in a file and name it as "file.py:name"'
        )
    stream = io.BytesIO(zlib.decompress(base64.b64decode(encoded)))
    own, spare, lines = pickle.load(stream)
    sys.meta_path.insert(0, _SourceFinder(own))
    sys.meta_path.append(_SourceFinder(spare))
    for file, some in lines.items():
        _remember_lines(file, some)
    unpickler = pickle.Unpickler(stream)
    objects: dict[str, Any] = unpickler.load()
    # Plain pickle looks for the script's classes there, as when an environment saves its state.
    for name, defined in unpickler.load().items():
        vars(sys.modules["__main__"]).setdefault(name, defined)
    return objects
