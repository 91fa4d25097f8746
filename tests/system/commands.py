"""Programs for `rollq run`, and workers that will run them."""

import contextlib
import sys

import psutil
from programs import eventually

PYTHON = (sys.executable, "-S", "-c")


def shell(text):
    return ("--", "sh", "-c", text)


def script(cluster, name, text, mode=0o755):
    path = cluster.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    path.chmod(mode)
    return path


def worker(cluster, *flags, **options):
    return cluster.worker("--exec", "always", *flags, **options)


def gated(cluster, before="", after=""):
    """It notes each start in `starts`, says "ready", and ends once there is a file `go`."""
    here = cluster.folder
    wait = f"until [ -e {here}/go ]; do sleep 0.05; done"
    return shell(f"echo $$ >> {here}/starts; {before}\necho ready >&2; {wait}; {after}")


def open_gate(cluster):
    (cluster.folder / "go").touch()


def starts(cluster):
    path = cluster.folder / "starts"
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def all_end(pids):
    eventually(lambda: not any(map(is_alive, pids)), f"the end of {pids}")
