"""Finds the code that a job names, and reads the parameters that it is called with."""

import importlib
import importlib.util
import json
import sys
import types
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .faults import FatalError

Params = dict[str, Any]


@dataclass(frozen=True)
class Instance:
    """What sets one environment apart from the others of its job, and of its machine."""

    number: int
    seed: int
    folder: Path
    worker_index: int = 1
    vector_index: int = 0


class EnvConfig(dict[str, Any]):
    """The parameters as RLlib hands them over: a dictionary with a few attributes."""

    remote = recreated_worker = False

    def __init__(self, params: Params, instance: Instance) -> None:
        super().__init__(params)
        self.instance = instance
        self.worker_index, self.vector_index = instance.worker_index, instance.vector_index


def read_params(text: str) -> Params:
    def number_or_table(table: Params) -> Any:
        return float(table["$number"]) if table.keys() == {"$number"} else table

    params: Params = json.loads(text or "{}", object_hook=number_or_table)
    return params


def find(target: str) -> Any:
    """What "file.py:name" or "module:name" names."""
    place, _, name = target.rpartition(":")
    found = import_place(place)
    for part in name.split("."):
        if not hasattr(found, part):
            names = [n for n, v in vars(found).items() if callable(v) and not n.startswith("_")]
            raise FatalError(f"{place} has no '{name}'; it has: {', '.join(names) or 'nothing'}")
        found = getattr(found, part)
    return found


def import_place(place: str) -> types.ModuleType:
    """Of "file.py" or "module"."""
    return _import_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)


def _import_file(path: Path) -> types.ModuleType:
    """Under the name that its neighbours import it by, so that there is one copy of it."""
    path = path.resolve()
    if not path.is_file():
        raise FatalError(f"there is no file {path} on this machine")
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    for folder in (str(path.parent), str(root)):
        if folder not in sys.path:
            sys.path.insert(0, folder)
    name = ".".join(parts)
    if len(parts) > 1:
        return importlib.import_module(name)
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(path):
        name = f"rollq_user_{name}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
