"""Turns classes and functions into the text of a Python file that defines them anywhere."""

import base64
import builtins
import dis
import functools
import inspect
import io
import linecache
import marshal
import pickle
import random
import sys
import types
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from . import _trial, _unpickling
from ._local_modules import local_sources
from ._notebook import cell_name
from .errors import InputError

# The names that a generated file needs for itself.
RESERVED_NAMES = {*vars(_unpickling), *vars(builtins)}

_CACHED = type(functools.cache(print))


def _nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested_code(constant)


def _moved(code: types.CodeType, file: str) -> types.CodeType:
    constants = (_moved(c, file) if isinstance(c, types.CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(constants))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """It notes which modules and which lines of source the pickle needs beside it."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.modules: set[str] = set()
        # Those that functions import only when they are called.
        self.later_modules: set[str] = set()
        self.lines: dict[str, dict[int, str]] = {}
        self.by_value: list[Any] = []
        # `from random import choice` would otherwise take along a copy of this process's
        # generator, in place of the one that a host seeds for each episode.
        self._draws = {
            id(draw): (module, name)
            for module in (random, np.random)
            for name in module.__all__
            if not isinstance(draw := getattr(module, name), type | types.FunctionType)
        }

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._draws:
            return getattr, self._draws[id(value)]
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(self._noted(value)),)
        if isinstance(value, _CACHED) and value.__module__ == "__main__":
            cached: Any = value
            return _cache_maker(), (cached.__wrapped__, cached.cache_parameters())
        if isinstance(value, functools.cached_property):
            # Before Python 3.12 it holds a lock.
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        reduced = super().reducer_override(value)
        if reduced is not NotImplemented:
            self.by_value.append(value)
        elif isinstance(value, types.ModuleType):
            self.modules.add(value.__name__)
        elif isinstance(module := getattr(value, "__module__", None), str):
            self.modules.add(module)
        return reduced

    def _noted(self, code: types.CodeType) -> types.CodeType:
        """Only the code's own lines travel, since the rest of a cell may hold a password."""
        file = cell_name(code.co_filename)
        last = code.co_firstlineno
        for inner in _nested_code(code):
            last = max([last, *(end or 0 for _, end, _, _ in inner.co_positions())])
            instructions = dis.get_instructions(inner)
            self.later_modules |= {i.argval for i in instructions if i.opname == "IMPORT_NAME"}
        for number in range(code.co_firstlineno, last + 1):
            if line := linecache.getline(code.co_filename, number):
                self.lines.setdefault(file, {})[number] = line
        return _moved(code, file)


def _cache_maker() -> Any:
    """A function that is pickled by value, since a worker cannot import this module."""
    return lambda function, parameters: functools.lru_cache(**parameters)(function)


def _used_by(owner: Any) -> dict[str, Any]:
    if not isinstance(owner, types.FunctionType):
        return {name: value for name, value in vars(owner).items() if not name.startswith("_abc")}
    names = {name for code in _nested_code(owner.__code__) for name in code.co_names}
    used = {name: owner.__globals__[name] for name in sorted(names & owner.__globals__.keys())}
    for name, cell in zip(owner.__code__.co_freevars, owner.__closure__ or (), strict=True):
        with suppress(ValueError):
            used[name] = cell.cell_contents
    return used


def _culprit(by_value: list[Any]) -> str:
    """Names the variable that cannot be pickled, starting at the code that was reached last."""
    for owner in reversed(by_value):
        for name, value in _used_by(owner).items():
            if any(value is other for other in by_value) or name.startswith("__"):
                continue
            try:
                _Pickler(io.BytesIO()).dump(value)
            except Exception:
                return f"{owner.__qualname__} uses `{name}`, which"
    return "it"


def _defined_in_main(by_value: list[Any]) -> dict[str, Any]:
    """Of several with one name, as after a cell ran again, this takes the present one."""
    main = vars(sys.modules["__main__"])
    defined = [one for one in by_value if one.__module__ == "__main__"]
    defined.sort(key=lambda one: main.get(one.__name__) is one)
    return {one.__name__: one for one in defined if one.__name__ == one.__qualname__}


def _spare_sources() -> _unpickling.Sources:
    """The modules that a worker takes from the pickle if it has not installed them."""
    package = Path(cloudpickle.__file__).parent
    return {
        "cloudpickle": ("cloudpickle/__init__.py", (package / "__init__.py").read_text()),
        "cloudpickle.cloudpickle": (
            "cloudpickle/cloudpickle.py",
            (package / "cloudpickle.py").read_text(),
        ),
        "rollq": ("rollq/__init__.py", "from ._trial import report\n"),
        "rollq._trial": ("rollq/_trial.py", inspect.getsource(_trial)),
    }


def pickled_file(objects: Mapping[str, Any], what: str) -> str:
    """The text of a module that has `objects` by their names. `what` names them in errors."""
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    try:
        pickler.dump(dict(objects))
        pickler.dump(_defined_in_main(pickler.by_value))
    except Exception as error:
        raise InputError(
            f"{what} cannot be sent to other processes: {_culprit(pickler.by_value)} cannot be "
            f"pickled ({error}). Make that object inside the class or function instead"
        ) from None
    own = local_sources(pickler.modules | pickler.later_modules)
    spare = _spare_sources()
    header = pickle.dumps((own, spare, pickler.lines))
    encoded = base64.b64encode(zlib.compress(header + stream.getvalue(), 1)).decode()
    tops = {module.partition(".")[0] for module in pickler.modules} & sys.modules.keys()
    installed = tops - own.keys() - spare.keys() - sys.stdlib_module_names - {"__main__"}
    return "\n".join(
        [
            "# rollq's Python client generated this file.",
            # A worker imports the packages at the top of a file once for all its hosts.
            *(f"import {name}" for name in sorted(installed) if name.isidentifier()),
            inspect.getsource(_unpickling),
            f"_PICKLE = {what!a}, '{sys.version_info[0]}.{sys.version_info[1]}', '{encoded}'",
            "globals().update(_unpickle(*_PICKLE))\n",
        ]
    )
