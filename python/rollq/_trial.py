"""Runs a study's function on a worker. The client copies this text into the trial's file."""

import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any


def report(**metrics: Any) -> None:
    """Tells the study how a trial is doing, so that it can be pruned. `step` is its time.

    Any program that a worker runs may call it. Elsewhere it does nothing.
    """
    line = json.dumps(_as_numbers(metrics, ""))
    if path := os.environ.get("ROLLQ_METRICS"):
        with open(path, "a") as file:
            file.write(line + "\n")


def _as_numbers(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _as_numbers(item, str(key)) for key, item in value.items()}
    if value is None:
        return None
    try:
        # NumPy's and PyTorch's scalars have `item`.
        number = value.item() if hasattr(value, "item") else value
        return int(number) if isinstance(number, int) else number.__float__()
    except (AttributeError, RuntimeError, ValueError):
        raise TypeError(f"the metric {name} is {value!r:.80}, and not one number") from None


class _Stopped(BaseException):
    """The trial was pruned or cancelled. No `except Exception` in it can swallow this."""


def _stop(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise _Stopped


def _with_choices(value: Any, choices: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {name: _with_choices(item, choices) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_choices(item, choices) for item in value]
    if value is None:
        sys.exit("a parameter is inf or nan, which reaches a function only from a study's dict")
    return choices.get(value, value)


def _run(
    function: Callable[..., Any],
    metric: str,
    paths: dict[str, tuple[str, ...]],
    choices: dict[str, Any],
) -> None:
    """The program's arguments are the parameters as JSON, and the seed if the function takes it."""
    params: dict[str, Any] = {}
    for name, value in _with_choices(json.loads(sys.argv[1]), choices).items():
        *groups, last = paths.get(name, [name])
        table = params
        for group in groups:
            table = table.setdefault(group, {})
        table[last] = value
    keywords = {"seed": int(sys.argv[2])} if sys.argv[2:] else {}
    # A function that reads a command line of its own must not find these.
    del sys.argv[1:]
    sys.path[0] = os.getcwd()
    signal.signal(signal.SIGTERM, _stop)
    try:
        result = function(params, **keywords)
        if result is not None:
            report(**(result if isinstance(result, Mapping) else {metric: result}))
    except _Stopped:
        # The function has cleaned up, and the worker expects a death by its signal.
        signal.raise_signal(signal.SIGTERM)
    except Exception as error:
        inner = error.__traceback__ and error.__traceback__.tb_next
        traceback.print_exception(type(error), error, inner)
        sys.exit(1)
