"""Makes a study of a function, or of a job in a dict, into one that the program takes."""

import inspect
import math
import os
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import _trial
from ._code import CodeFiles, Settings, name_of, table_in
from ._pickling import pickled_file
from ._toml import toml_file, toml_value
from .errors import InputError


def study_of_jobs(study: Settings, code: CodeFiles) -> Settings:
    if not isinstance(study, Mapping) or "job" not in table_in(study, "trial"):
        return study
    trial = dict(study["trial"])
    if isinstance(trial["job"], Mapping):
        job = code.with_names({"name": "job", **trial["job"]}, Path())
        code.add_file(code.job_path(), toml_file(job))
        trial["job"] = code.job_path()
    if table_in(trial, "set") and isinstance(trial["job"], str | os.PathLike):
        trial["set"] = code.with_names(trial["set"], Path(trial["job"]).parent)
    return {**study, "trial": trial}


def function_study(
    study: Settings, changes: Mapping[str, Any], function: Callable[..., object], code: CodeFiles
) -> tuple[Settings, dict[str, Any]]:
    """Returns the study, and the changes that make each trial a command which calls `function`."""
    document = study if isinstance(study, Mapping) else _read(study)

    def stated(table: str, key: str, default: Any = None) -> Any:
        return changes.get(f"{table}.{key}", table_in(document, table).get(key, default))

    if stated("trial", "command") or stated("trial", "job"):
        raise InputError("a study has one of trial=function, trial.command and trial.job")
    takes_seed = _takes_seed(function)
    choices: dict[str, Any] = {}
    if isinstance(study, Mapping):
        study = {**study, "space": _with_labels(study.get("space", {}), choices)}
        if points := table_in(study, "study").get("start_with"):
            study["study"] = {**study["study"], "start_with": _with_labels(points, choices)}
    metric = stated("study", "metric", "score")
    paths = {".".join(path): path for path in _parameter_paths(table_in(document, "space"))}

    text = pickled_file({"_TRIAL": (function, metric, paths, choices)}, "the trial's function")
    text += f"\n{inspect.getsource(_trial)}\n_run(*_TRIAL)\n"
    code.add_file(code.path("trial"), text.encode())
    is_from_here = isinstance(study, Mapping) or "trial.base" in changes
    start = Path(*([] if is_from_here else [Path(str(study)).parent]), stated("trial", "base", "."))
    file = os.path.relpath(code.path("trial"), start.resolve())
    # By this name, a worker that has only another version is set aside and fails no trial.
    python = "python{}.{}".format(*sys.version_info)
    command = [python, file.replace("{", "{{").replace("}", "}}"), "{*}"]
    files = stated("trial", "files", [])
    return study, {
        **changes,
        "study.metric": metric,
        "trial.command": [*command, "{seed}"] if takes_seed else command,
        "trial.files": [*(files if isinstance(files, list | tuple) else [files]), file],
    }


def _read(file: str | os.PathLike[str]) -> Mapping[str, Any]:
    """It is empty if it cannot be read, and the program then says why."""
    try:
        return tomllib.loads(Path(file).read_text("utf-8-sig"))
    except (OSError, ValueError):
        return {}


def _takes_seed(function: Callable[..., object]) -> bool:
    try:
        signature = inspect.signature(function)
        seed = {"seed": 1} if "seed" in signature.parameters else {}
        signature.bind({}, **seed)
    except TypeError as error:
        raise InputError(
            f"trial is a function of `params`, and perhaps of `seed`: {error}"
        ) from None
    return bool(seed)


def _parameter_paths(table: Mapping[str, Any], *outer: str) -> Iterator[tuple[str, ...]]:
    """A table of tables is a group of parameters, whose names the study joins with dots."""
    for name, member in table.items():
        if isinstance(member, Mapping) and any(isinstance(v, Mapping) for v in member.values()):
            yield from _parameter_paths(member, *outer, str(name))
        else:
            yield (*outer, str(name))


def _with_labels(value: Any, choices: dict[str, Any]) -> Any:
    """A choice that TOML and JSON cannot both hold gets a label, under which `choices` keeps it."""
    if isinstance(value, Mapping):
        return {name: _with_labels(item, choices) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_labels(item, choices) for item in value]
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        choices[f"<{value}>"] = value
        return f"<{value}>"
    with suppress(InputError):
        toml_value(value, "")
        return value
    name = name_of(value)
    label, count = f"<{name}>", 1
    while choices.setdefault(label, value) is not value:
        label = f"<{name} {(count := count + 1)}>"
    return label
