"""make_wheel.py STAGED LIBTORCH OUT: packs the client and the staged programs as a wheel."""

import base64
import hashlib
import platform
import re
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PYTHON = Path(__file__).resolve().parents[1] / "python"
HOME = "rollq_programs"
COMMANDS = {
    "rollq": "rollq",
    "rollq-worker": "worker",
    "rollq-learner": "learner",
    "worker": "worker",
    "learner": "learner",
}
# A manylinux tag promises a C++ runtime too. This is the first glibc 2.N that comes with each
# GLIBCXX_3.4.N or a later one, by auditwheel's policies.
GLIBC_WITH_GLIBCXX = {29: 34, 30: 35, 33: 39}


def headers_of(files: Iterable[Path]) -> str:
    return subprocess.check_output(["objdump", "-p", *files], text=True)


def platform_tag(files: Iterable[Path]) -> str:
    headers = headers_of(files)
    glibc = max(map(int, re.findall(r"\bGLIBC_2\.(\d+)", headers)))
    glibcxx = max(map(int, re.findall(r"\bGLIBCXX_3\.4\.(\d+)", headers)))
    with_glibcxx = [first for newest, first in GLIBC_WITH_GLIBCXX.items() if newest >= glibcxx]
    if not with_glibcxx:
        sys.exit(
            f"package: GLIBCXX_3.4.{glibcxx} is too new for a manylinux tag; build on Debian 12"
        )
    return f"manylinux_2_{max(glibc, min(with_glibcxx))}_{platform.machine()}"


def programs_in(staged: Path) -> dict[str, Path]:
    """A wheel cannot hold links, so a library goes in under the name of the link to it."""
    files = sorted([*staged.glob("bin/*"), *staged.glob("lib/**/*.so*")])
    linked = {path.resolve() for path in files if path.is_symlink()}
    return {f"{HOME}/{path.relative_to(staged)}": path for path in files if path not in linked}


def torch_version(libtorch: Path) -> str:
    headers = "".join(path.read_text() for path in libtorch.glob("include/torch/**/version.h"))
    parts = dict(re.findall(r"#define TORCH_VERSION_(MAJOR|MINOR|PATCH) (\d+)", headers))
    return "{MAJOR}.{MINOR}.{PATCH}".format_map(parts)


def metadata(project: dict[str, Any], torch: str | None, licences: Iterable[str]) -> list[str]:
    extra = ["Provides-Extra: torch", f'Requires-Dist: torch=={torch}; extra == "torch"']
    return [
        "Metadata-Version: 2.4",
        f"Name: {project['name']}",
        f"Version: {project['version']}",
        f"Summary: {project['description']}",
        f"Requires-Python: {project['requires-python']}",
        *(f"License-File: {name}" for name in licences),
        *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
        *(extra if torch else []),
    ]


def text_of(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def write_wheel(path: Path, info: str, files: dict[str, Path | list[str]]) -> None:
    """A file's content is that of a path, or a list of lines."""
    record = [f"{info}/RECORD,,"]
    with zipfile.ZipFile(path, "w") as wheel:
        for name, source in [*files.items(), (f"{info}/RECORD", record)]:
            data = source.read_bytes() if isinstance(source, Path) else text_of(source)
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.startswith(f"{HOME}/bin/") else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            record.append(f"{name},sha256={digest.decode()},{len(data)}")


def main(staged: Path, libtorch: Path, out: Path) -> None:
    settings = tomllib.loads((PYTHON / "pyproject.toml").read_text())
    project = settings["project"]
    programs = programs_in(staged.resolve())
    files: dict[str, Path | list[str]] = dict(programs)
    for package in settings["tool"]["setuptools"]["packages"]:
        sources = sorted([*PYTHON.glob(f"{package}/*.py"), *PYTHON.glob(f"{package}/py.typed")])
        files |= {str(path.relative_to(PYTHON)): path for path in sources}

    torch = None
    if module := programs.get(f"{HOME}/lib/librollq_torch.so"):
        torch = torch_version(libtorch)
        needed = re.findall(r"NEEDED +(lib(?:torch|c10)\S*)", headers_of([module]))
        files[f"{HOME}/lib/torch.txt"] = [torch, *needed]

    name = f"{project['name']}-{project['version']}"
    info, tag = f"{name}.dist-info", f"py3-none-{platform_tag(programs.values())}"
    licences = {path.name: path for path in sorted(staged.glob("licences/*"))}
    files |= {f"{info}/licenses/{owner}": path for owner, path in licences.items()}
    files[f"{info}/METADATA"] = metadata(project, torch, licences)
    files[f"{info}/WHEEL"] = ["Wheel-Version: 1.0", "Root-Is-Purelib: false", f"Tag: {tag}"]
    files[f"{info}/entry_points.txt"] = [
        "[console_scripts]",
        *(f"{command} = {HOME}:{program}" for command, program in COMMANDS.items()),
    ]
    write_wheel(out / f"{name}-{tag}.whl", info, files)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
