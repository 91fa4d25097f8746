"""Compares groups of runs."""

import os
from typing import Any

from ._programs import StrPath, ask, find_program, flags


def compare(
    *folders: StrPath,
    metric: str | None = None,
    steps: int | None = None,
    out: StrPath | None = None,
    programs: StrPath | None = None,
) -> dict[str, Any]:
    """As `rollq compare --json`."""
    options = flags({"metric": metric, "steps": steps, "out": out})
    paths = [os.fspath(folder) for folder in folders]
    return ask(find_program("rollq", programs), ["compare", *options, "--", *paths])
