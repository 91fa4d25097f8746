"""The two files of a run, which are complete after every figure, and the lines on the terminal."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import indent
from typing import Any

STATUS_FAILED = 1
STATUS_MISSED = 3


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 or isinstance(value, int) else f"{value:.2f}"


class Results:
    """The JSON file is the only state, so a part's process can be killed at any moment.

    One process at a time may record, from any of its threads.
    """

    def __init__(self, folder: Path, name: str, judges_targets: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.json, self.log_file = folder / f"{name}.json", folder / f"{name}.log"
        self._judges_targets = judges_targets
        self._lock = threading.Lock()
        self._part = ""
        self.log_file.write_text("")
        self._write({"finished": False, "failures": [], "missed": [], "parts": {}})

    def read(self) -> Any:
        return json.loads(self.json.read_text())

    def log(self, text: str) -> None:
        with self.log_file.open("a") as log:
            log.write(text + "\n")

    def say(self, text: str) -> None:
        self.log(text)
        print(text + "\n", end="", flush=True)

    def begin(self, part: str, limit: float) -> None:
        self._part = part
        with self._changed() as all_parts:
            all_parts["parts"][part] = {"limit": round(limit), "figures": {}, "details": {}}

    def end(self, seconds: float) -> None:
        with self._changed() as all_parts:
            all_parts["parts"][self._part]["seconds"] = round(seconds, 1)

    def detail(self, label: str, value: Any) -> None:
        """Keeps what is too long for the terminal."""
        with self._changed() as all_parts:
            all_parts["parts"][self._part]["details"][label] = value

    def note(self, label: str, text: str) -> None:
        self.detail(label, text)
        self.say(f"  {label}: {text}")

    def figure(self, label: str, value: float, unit: str, target: float | None = None) -> None:
        """`target` is the least value that meets it."""
        entry: dict[str, Any] = {"value": value, "unit": unit}
        line = f"  {label:<56}{number(value):>12} {unit}"
        if target is not None:
            met = value >= target if self._judges_targets else None
            entry |= {"target": target, "met": met}
            verdict = {True: "met", False: "MISSED", None: "not judged"}[met]
            line = f"{line:<79} target {target:,}: {verdict}"
        with self._changed() as all_parts:
            all_parts["parts"][self._part]["figures"][label] = entry
            if entry.get("met") is False:
                all_parts["missed"].append(f"{self._part}: {label}")
        self.say(line.rstrip())

    def fail(self, label: str, reason: str) -> None:
        with self._changed() as all_parts:
            all_parts["failures"].append({"what": f"{self._part}: {label}", "reason": reason})
        self.say(f"  FAILED: {label}\n{indent(reason, '    ')}")

    def finish(self, seconds: float) -> int:
        """Sums up, and returns the exit status."""
        with self._changed() as all_parts:
            all_parts |= {"finished": True, "seconds": round(seconds, 1)}
        failed = [failure["what"] for failure in all_parts["failures"]]
        missed = all_parts["missed"]
        self.say(
            f"\ngpu-check took {seconds:.0f} s, and wrote {self.json} and {self.log_file.name}"
        )
        self.say(f"Failed: {'; '.join(failed) or 'nothing'}")
        if self._judges_targets:
            self.say(f"Missed targets: {'; '.join(missed) or 'none'}")
        else:
            self.say("These were tiny jobs on a CPU, so no target was judged.")
        return STATUS_FAILED if failed else STATUS_MISSED if missed else 0

    @contextmanager
    def _changed(self) -> Iterator[Any]:
        with self._lock:
            content = self.read()
            yield content
            self._write(content)

    def _write(self, content: Any) -> None:
        draft = self.json.with_suffix(".draft")
        draft.write_text(json.dumps(content, indent=1))
        draft.replace(self.json)
