"""The socket to rollq. lib/datasets/python_child.h has the other end."""

import json
import socket
import struct
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]
_SIZES = struct.Struct("<QQ")


class Link:
    """A message is two sizes, a JSON object, and the bytes that the object describes."""

    def __init__(self, descriptor: int) -> None:
        self._stream = socket.socket(fileno=descriptor).makefile("rwb")

    def send(self, message: Message, payload: Sequence[bytes] = ()) -> None:
        text = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        self._stream.write(_SIZES.pack(len(text), sum(map(len, payload))) + text)
        self._stream.writelines(payload)
        self._stream.flush()

    def receive(self) -> tuple[Message, bytes]:
        """Ends the process once rollq has no more to ask."""
        sizes = self._stream.read(_SIZES.size)
        if not sizes:
            raise SystemExit
        text, payload = (self._stream.read(size) for size in _SIZES.unpack(sizes))
        return json.loads(text), payload
