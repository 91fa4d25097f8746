"""A virtual environment for a job's requirements, made once on each machine."""

import fcntl
import hashlib
import importlib.util
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from .faults import FatalError


def interpreter_with(requirements: list[str]) -> str:
    """The Python of an environment that has `requirements`, over this interpreter's packages."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rollq/venvs"
    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / _key_of(requirements)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            _build(folder, requirements)
            (folder / "complete").write_text("\n".join(requirements))
    return str(folder / "bin/python")


def _key_of(requirements: list[str]) -> str:
    digest = hashlib.sha256(repr((sys.executable, sys.version, requirements)).encode())
    for path in filter(os.path.exists, requirements):
        for file in sorted([Path(path), *Path(path).rglob("*")]):
            if file.is_file():
                digest.update(os.fsencode(file) + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:24]


def _build(folder: Path, requirements: list[str]) -> None:
    venv.create(folder, symlinks=True, with_pip=importlib.util.find_spec("pip") is None)
    # --system-site-packages would skip this interpreter's packages if it is itself virtual.
    inherited = [path for path in [site.USER_SITE, *site.getsitepackages()] if path in sys.path]
    packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(folder)}))
    (packages / "inherited.pth").write_text(
        "".join(f"import site; site.addsitedir({path!r})\n" for path in inherited)
    )
    command = [str(folder / "bin/python"), "-m", "pip", "install", "--disable-pip-version-check"]
    for requirement in requirements:
        command += ["-r", requirement] if requirement.endswith(".txt") else [requirement]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if result.returncode != 0:
        output = result.stdout.decode(errors="replace").rstrip()[-1200:]
        raise FatalError(f"pip cannot install env.requirements for {sys.executable}:\n{output}")
