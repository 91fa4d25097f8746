"""Answers rollq's requests. A package is imported only for a file that needs it."""

import importlib
import os
import sys

from .link import Link, Message

# By the name that is imported.
_PACKAGES = {"numpy": "numpy", "pyarrow": "pyarrow", "h5py": "h5py", "PIL": "pillow"}


def _read(link: Link, request: Message, path: bytes) -> None:
    reader = importlib.import_module(f".{request['read']}", __package__)
    from .table import send_table

    with reader.opened(os.fsdecode(path)) as table:
        send_table(link, table)


def _write(link: Link) -> None:
    from .parquet_writer import serve_writes

    serve_writes(link)


def _explained(error: Exception, is_reading: bool) -> Message:
    module = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if module in _PACKAGES:
        return {"missing": _PACKAGES[module], "python": sys.executable}
    if hasattr(error, "place"):
        return {"error": str(error), "place": error.place}
    cause = f"{type(error).__name__}: {error}"
    reading = "it cannot be read, and may be cut short or damaged"
    return {"error": f"{reading if is_reading else 'it cannot be written'} ({cause})", "place": ""}


def serve() -> None:
    link = Link(0)
    while True:
        request, payload = link.receive()
        try:
            _read(link, request, payload) if "read" in request else _write(link)
        except Exception as error:
            link.send(_explained(error, is_reading="read" in request))
