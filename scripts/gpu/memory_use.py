"""Watches how much memory the processes of a part take, in the host and on the GPU."""

import os
import re
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .limits import descendants

PAUSE_SECONDS = 0.2


def ask_driver(query: str) -> list[list[int]]:
    """The rows of nvidia-smi's answer, but for those with a figure that it does not know."""
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    rows = (line.replace(",", " ").split() for line in said.splitlines())
    return [list(map(int, row)) for row in rows if row and all(map(str.isdigit, row))]


def gpu_mebibytes_in_use() -> int:
    return sum(used for (used,) in ask_driver("--query-gpu=memory.used"))


@dataclass
class Peaks:
    """The sizes are MiB, by process id. In a container the driver may give ids of its own."""

    names: dict[int, str] = field(default_factory=dict)
    resident: dict[int, int] = field(default_factory=dict)
    gpu: dict[int, int] = field(default_factory=dict)
    gpu_in_all: int = 0

    def name_of(self, process: int) -> str:
        return f"{self.names.get(process, 'process')} {process}"

    def sample_host(self) -> None:
        for process in descendants(os.getpid()):
            with suppress(OSError):
                status = Path(f"/proc/{process}/status").read_text()
                if found := re.search(r"Name:\s*(\S+).*VmRSS:\s*(\d+)", status, re.DOTALL):
                    self.names[process] = found[1]
                    size = int(found[2]) // 1024
                    self.resident[process] = max(self.resident.get(process, 0), size)

    def sample_gpu(self, used_before: int) -> None:
        for process, size in ask_driver("--query-compute-apps=pid,used_memory"):
            self.gpu[process] = max(self.gpu.get(process, 0), size)
        self.gpu_in_all = max(self.gpu_in_all, gpu_mebibytes_in_use() - used_before)


@contextmanager
def watched_memory(on_gpu: bool) -> Iterator[Peaks]:
    peaks, ended = Peaks(), threading.Event()
    used_before = gpu_mebibytes_in_use() if on_gpu else 0

    def watch() -> None:
        while not ended.wait(PAUSE_SECONDS):
            peaks.sample_host()
            if on_gpu:
                peaks.sample_gpu(used_before)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        ended.set()
        watcher.join()
