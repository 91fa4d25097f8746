"""What every part is given: the machine, a scratch folder, and the results to add to."""

import os
import shlex
import shutil
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .programs import Failure, Program
from .results import Results

BUNDLE = Path(__file__).resolve().parents[2]
TORCH_MODULE = BUNDLE / "lib/librollq_torch.so"

T = TypeVar("T")


def search_path(variable: str, *first: Path) -> str:
    return ":".join(filter(None, [*map(str, first), os.environ.get(variable)]))


@dataclass(frozen=True)
class Host:
    on_gpu: bool
    python: str
    folder: Path
    results: Results

    @property
    def cores(self) -> int:
        return len(os.sched_getaffinity(0))

    def sized(self, full: T, tiny: T) -> T:
        return full if self.on_gpu else tiny

    def install_python(self) -> None:
        """Makes `python3` the chosen interpreter. A link to it would lose its packages."""
        libraries = shlex.quote(os.environ.get("LD_LIBRARY_PATH", ""))
        launcher = self.folder / "bin/python3"
        launcher.parent.mkdir()
        launcher.write_text(
            f'#!/bin/sh\nLD_LIBRARY_PATH={libraries} exec {shlex.quote(self.python)} "$@"\n'
        )
        launcher.chmod(0o755)

    def copy_example(self, name: str) -> Path:
        return Path(shutil.copytree(BUNDLE / "examples" / name, self.folder / name))

    def start(self, *command: object, variables: Mapping[str, str] | None = None) -> Program:
        """The bundle's programs are first on the PATH, and no broker of the user's is found."""
        ours = {name: value for name, value in os.environ.items() if not name.startswith("ROLLQ_")}
        ours |= {
            "PATH": search_path("PATH", self.folder / "bin", BUNDLE / "bin"),
            "LD_LIBRARY_PATH": search_path("LD_LIBRARY_PATH", BUNDLE / "prebuilt"),
            "PYTHONPATH": f"{BUNDLE / 'site'}:{BUNDLE / 'scripts'}",
            "PYTHONUNBUFFERED": "1",
            "ROLLQ_NATS_SERVER": str(BUNDLE / "bin/nats-server"),
            "TMPDIR": str(self.folder),
            "XDG_CONFIG_HOME": str(self.folder),
        }
        return Program(command, self.folder, ours | dict(variables or {}), self.results.log)

    def run(self, *command: object, variables: Mapping[str, str] | None = None) -> str:
        return self.start(*command, variables=variables).output()

    def run_tool(self, *command: object) -> str:
        """Runs a program of the host's, which must not get the bundle's libraries."""
        libraries = os.environ.get("LD_LIBRARY_PATH", "")
        return self.run(*command, variables={"LD_LIBRARY_PATH": libraries})

    @contextmanager
    def attempt(self, label: str) -> Iterator[None]:
        """A block that fails is recorded, and what follows it still runs."""
        try:
            yield
        except Failure as failure:
            self.results.fail(label, str(failure))
        except Exception:
            self.results.fail(label, traceback.format_exc())

    def side_by_side(self, checks: Mapping[str, Callable[[], object]]) -> None:
        """Attempts checks whose speed does not matter. Most of their time is CUDA's start."""

        def attempt(label: str) -> None:
            with self.attempt(label):
                checks[label]()

        with ThreadPoolExecutor(self.sized(len(checks), 1)) as pool:
            list(pool.map(attempt, checks))
