"""Settings as TOML. What they mean, and whether they are right, is for the program to say."""

import json
import os
from collections.abc import Mapping
from typing import Any

from .errors import InputError


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _member(key: object, value: object, within: str) -> str:
    return f"{_text(str(key))} = {toml_value(value, f'{within}{key}')}"


def toml_value(value: Any, name: str) -> str:
    if hasattr(value, "tolist") and not callable(value):
        value = value.tolist()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return repr(int(value))
    if isinstance(value, float):
        return repr(float(value))
    if isinstance(value, str | os.PathLike):
        return _text(os.fsdecode(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(_member(*item, f"{name}.") for item in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(toml_value(item, name) for item in value) + "]"
    raise InputError(
        f"{name} is {value!r:.80}; a setting is a number, text, path, bool, list or dict"
        + _advice_on(value)
    )


def _advice_on(value: object) -> str:
    if value is None:
        return ", and one that is left out has its default"
    if callable(value):
        return ". In a study, a class or function stands only in the dict's trial.job or trial.set"
    return ". For an environment or a model, give the class or function that makes it"


def toml_file(settings: Mapping[str, Any]) -> bytes:
    """Each member of a table has its own line, which keeps a study's parameters in order."""
    tables = {key: value for key, value in settings.items() if isinstance(value, Mapping)}
    lines = [_member(key, value, "") for key, value in settings.items() if key not in tables]
    for name, table in tables.items():
        lines += [f"[{_text(str(name))}]", *(_member(*item, f"{name}.") for item in table.items())]
    return "\n".join(lines).encode(errors="surrogatepass")


def overrides(settings: Mapping[str, Any] | None) -> dict[str, str]:
    return {key: toml_value(value, key) for key, value in (settings or {}).items()}
