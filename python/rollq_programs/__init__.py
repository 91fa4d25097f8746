"""Starts rollq's programs in this Python environment. The wheel puts them in this folder.

It is apart from the client so that a command starts without importing NumPy.
"""

import importlib.util
import os
import signal
import sys
from pathlib import Path

BIN = Path(__file__).parent / "bin"
# The wheel's LibTorch module needs this version of torch, and then these of its libraries.
_TORCH_NEEDED = Path(__file__).parent / "lib/torch.txt"


def variables_for(program: Path) -> dict[str, str]:
    # Hosted environments then get this interpreter, which has the user's packages.
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    variables = os.environ | {"PATH": path}
    if program.parent == BIN and _TORCH_NEEDED.exists():
        variables["ROLLQ_TORCH_LIBRARIES"] = os.pathsep.join(_torch_libraries())
    return variables


def _torch_libraries() -> list[str]:
    """There are none unless the version is the same, since LibTorch's ABI changes with each."""
    version, *names = _TORCH_NEEDED.read_text().split()
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return []
    # Only here, since importing it takes longer than most commands.
    from importlib.metadata import distributions

    if [found.version.partition("+")[0] for found in distributions(name="torch")][:1] != [version]:
        return []
    libraries = [Path(torch.origin).with_name("lib") / name for name in names]
    return [str(path) for path in libraries] if all(map(Path.exists, libraries)) else []


def _become(name: str) -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(BIN / name, [str(BIN / name), *sys.argv[1:]], variables_for(BIN / name))


def rollq() -> None:
    _become("rollq")


def worker() -> None:
    _become("worker")


def learner() -> None:
    _become("learner")
