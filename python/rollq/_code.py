"""Puts the classes and functions in a job's settings into files, and their names in their place."""

import functools
import os
import re
import secrets
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rollq_host.layers import is_a

from ._local_modules import is_local
from ._pickling import RESERVED_NAMES, pickled_file
from ._programs import StrPath
from .errors import InputError, RollqError

Settings = Mapping[str, Any] | StrPath

_FOLDER = ".rollq"
_TOKEN_IN_NAME = re.compile(r"\.rollq[/_]\w+_([0-9a-f]{12})\.(?:py|toml)")


def _unbound(code: Any) -> Any:
    return _unbound(code.func) if isinstance(code, functools.partial) else code


def name_of(code: Any) -> str:
    code = _unbound(code)
    return re.sub(r"\W", "", getattr(code, "__name__", type(code).__name__)) or "code"


def table_in(settings: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    """It is empty if it is no table, which the program then says."""
    table = settings.get(name)
    return table if isinstance(table, Mapping) else {}


def _installed_name(code: Any) -> str | None:
    """Its "module:name", if a worker can import it. That needs no particular version of Python."""
    module, name = getattr(code, "__module__", None), getattr(code, "__qualname__", None)
    if not isinstance(module, str) or not isinstance(name, str) or module == "__main__":
        return None
    is_there = getattr(sys.modules.get(module), name, None) is code
    return f"{module}:{name}" if is_there and not is_local(module) else None


def _is_hosted(key: str) -> bool:
    """Whether that key's code runs beside the environment, and its path starts at env.base."""
    return key.startswith("env.") or key.endswith(".function")


def _check_place(code: Any, key: str) -> None:
    if re.search(r"[._]params\b", key):
        raise InputError(
            f"{key} is {code!r:.80}, and params hold only numbers, text, lists and dicts; "
            "bind it to the class or function that takes it, with functools.partial"
        )
    if re.search(r"(^|\.)train\.(?!loss$)", key):
        raise InputError(
            f"{key} takes no function; a rate that changes is a schedule, such as "
            '{"start": 3e-4, "end": 0, "stretch": True}'
        )
    if key.endswith("module") and is_a(code, "Module"):
        raise InputError(
            f"{key} is an instance of {name_of(code)}; give the class, and its keyword arguments "
            "as params"
        )


def _earlier_token(folder: Path) -> str | None:
    for name in ("study.toml", "job.toml"):
        with suppress(OSError):
            if found := _TOKEN_IN_NAME.search((folder / name).read_text(errors="replace")):
                return found[1]
    return None


class CodeFiles:
    """The generated files of one submission, which lie in the current folder.

    Their names hold a token that is new for each run. A resume takes the run's own, because the
    keys that name the files may not change.
    """

    def __init__(self, settings: Settings, out: StrPath | None, resume: bool, keep: bool) -> None:
        self._keep = keep
        self._objects: dict[Path, dict[str, Any]] = {}
        self._keys: dict[Path, dict[str, None]] = {}
        self._texts: dict[Path, bytes] = {}
        self._made: list[Path] = []
        beside = None
        if not isinstance(settings, Mapping):
            beside = Path(settings) if os.path.isdir(settings) else Path(settings).parent
        folder = (beside if out is None else Path(out)) if resume else None
        self._is_folder_alone = bool(folder and beside and folder.resolve() == beside.resolve())
        self._token = (folder and _earlier_token(folder)) or secrets.token_hex(6)

    def __enter__(self) -> "CodeFiles":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error or not self._keep:
            for path in self._made:
                path.unlink(missing_ok=True)

    def with_names(self, job: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Keys of a job whose file is in `folder`, with "file.py:name" for each callable."""
        base = table_in(job, "env").get("base", ".")

        def named(value: Any, key: str) -> Any:
            if isinstance(value, Mapping):
                return {name: named(item, f"{key}.{name}") for name, item in value.items()}
            if isinstance(value, list | tuple):
                return [named(item, key) for item in value]
            if not callable(value):
                return value
            _check_place(value, key)
            start = folder / str(base) if _is_hosted(key) else folder
            return _installed_name(value) or self._add(value, start, key)

        return {key: named(value, str(key)) for key, value in job.items()}

    def path(self, stem: str) -> Path:
        return Path(_FOLDER, f"{stem}_{self._token}.py")

    def job_path(self) -> Path:
        """It is not in the folder of the others, since a job's paths start beside its file."""
        return Path(f"{_FOLDER}_job_{self._token}.toml")

    def add_file(self, path: Path, text: bytes) -> None:
        self._texts[path] = text

    def write(self) -> None:
        if self._is_folder_alone and (self._objects or self._texts):
            raise InputError(
                "a folder resumes with the code that it has. To go on with other code, pass the "
                "whole job or study, with out=FOLDER and resume=True"
            )
        for path, objects in self._objects.items():
            self.add_file(path, pickled_file(objects, " and ".join(self._keys[path])).encode())
        try:
            for path, text in self._texts.items():
                path.parent.mkdir(exist_ok=True)
                if not path.exists():
                    self._made.append(path)
                path.write_bytes(text)
        except OSError as error:
            raise RollqError(
                f"cannot write {path.absolute()}: {error.strerror}. Classes and functions travel "
                "as files from the current folder, so change to one that you may write in"
            ) from None

    def _add(self, code: Any, start: Path, key: str) -> str:
        # What runs in one host shares a pickle, and so its globals. The rest stays apart, or an
        # environment would need the packages of a loss.
        path = self.path("env" if _is_hosted(key) else re.sub(r"\W", "_", key, flags=re.ASCII)[:80])
        objects = self._objects.setdefault(path, {})
        name = name_of(code)
        while name in RESERVED_NAMES or objects.setdefault(name, code) is not code:
            name += "_"
        # A loss takes the `postprocess` that is defined beside it, as it does in a file.
        beside = getattr(_unbound(code), "__globals__", {})
        if key.endswith("train.loss") and callable(beside.get("postprocess")):
            objects.setdefault("postprocess", beside["postprocess"])
        self._keys.setdefault(path, {})[key] = None
        return f"{os.path.relpath(path, start.resolve())}:{name}"
