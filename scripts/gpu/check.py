"""The command line of scripts/gpu-check, which runs this inside an unpacked bundle."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from .host import BUNDLE, TORCH_MODULE
from .plan import COMPILE, PARTS, RUNS, Part
from .results import Results
from .runner import run_parts

PYTHON_VERSION = "import sys; print(*sys.version_info[:2], sep='.')"


def find_python(parser: argparse.ArgumentParser, name: str) -> str:
    """Refuses an interpreter that the bundle's packages were not built for."""
    if (found := shutil.which(name)) is None:
        parser.error(f"there is no program {name}")
    said = subprocess.run([found, "-c", PYTHON_VERSION], capture_output=True, text=True)
    version, bundled = said.stdout.strip(), (BUNDLE / "python-version").read_text().strip()
    if said.returncode != 0 or not version:
        parser.error(f"{name} does not run as Python")
    if version != bundled:
        parser.error(
            f"{name} is Python {version}, and the bundle's packages are for {bundled}; "
            f"make one with scripts/gpu-bundle --python-version {version}"
        )
    # Following a link would leave a virtual environment.
    return os.path.abspath(found)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description="See docs/gpu-check.md.")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--run", type=int, choices=RUNS, help="one of the runs (default: both)")
    choice.add_argument("--only", metavar="PARTS", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--cpu", action="store_true", help="try it at a tiny size without a GPU")
    parser.add_argument("--out", type=Path, default=BUNDLE / "results", help="a folder for results")
    parser.add_argument("--python", default=sys.executable, help="one with PyTorch's CUDA wheel")
    options = parser.parse_args()
    if options.only is not None and not set(options.only.split(",")) <= set(PARTS):
        parser.error(f"--only takes some of these, with commas between: {', '.join(PARTS)}")
    if not options.cpu and shutil.which("nvidia-smi") is None:
        parser.error("there is no nvidia-smi here, and so no GPU; try --cpu")
    options.python = find_python(parser, options.python)
    return options


def chosen_parts(options: argparse.Namespace) -> list[Part]:
    if options.only is None:
        return list(RUNS[options.run] if options.run else PARTS.values())
    names = options.only.split(",") + ([] if TORCH_MODULE.exists() else [COMPILE.name])
    return [part for name, part in PARTS.items() if name in names]


def main() -> int:
    options = parse_options()
    # A part has a session of its own, so only this process's clean-up would end it.
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    name = f"gpu-check-{options.run}" if options.run else "gpu-check"
    results = Results(options.out.resolve(), name, judges_targets=not options.cpu)
    return run_parts(chosen_parts(options), not options.cpu, options.python, results)


if __name__ == "__main__":
    sys.exit(main())
