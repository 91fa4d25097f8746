"""The messages of schema/host_request.fbs and host_reply.fbs, without the flatbuffers package."""

import functools
import socket
import struct
from typing import Any

from .faults import WorkerGone

FORMAT_VERSION = 1
CALLS = (
    *("open", "describe", "reset", "step", "save", "load"),
    *("evaluate", "acted", "moments", "decide"),
)
KINDS = ("builtin", "gymnasium", "pettingzoo", "rllib", "library", "command")

# Each table's fields in order, with their types as the schema spells them.
TABLES = {
    "HostRequest": "format_version:ushort call:ubyte seeds:[ulong] stepping:[ubyte] "
    "actions:[float] params:string state:[ubyte] state_sizes:[long] env:Environment "
    "first_number:int folders:[string] policies:[HostPolicy] episodes:int greedy:bool "
    "memory:[float] normalizers:[Normalizer] policy:string rows:[int]",
    "Normalizer": "name:string of_rewards:bool epsilon:double count:long means:[double] "
    "squares:[double] input_limit:float",
    "HostPolicy": "name:string seat:int memory:int",
    "Environment": "id:string params:string kind:ubyte arguments:[string] source:BlobRef "
    "python:string requirements:[string] callbacks:string function:string vector:bool "
    "save_state:bool frame_stack:int timeout_seconds:double start_timeout_seconds:double "
    "atari:string first_number:int first_release:bool channels:ubyte unbounded_from:double "
    "wrappers:string shows_state:bool policy_functions:string",
    "BlobRef": "hash:string size:long content:[ubyte]",
    "HostReply": "format_version:ushort error:string flags:[ubyte] rewards:[float] "
    "observations:[ubyte] masks:[ubyte] endings:[ubyte] final_observations:[ubyte] "
    "final_masks:[ubyte] metric_envs:[int] metric_names:[string] metric_values:[double] "
    "fault:string working:bool seats:[Seat] idles:bool state:[ubyte] state_sizes:[long] "
    "policy:int greedy:bool memory:[float] normalizers:[Normalizer] scales_rewards:bool "
    "unscaled_rewards:[float] resets_some:bool seeds_itself:bool library_names:[string] "
    "library_versions:[string] actions:[float]",
    "Seat": "agent:string observation_shape:[int] choices:[int] low:[float] high:[float] "
    "frame_stack:int masked:bool field_names:[string] field_sizes:[int] image:bool "
    "observation_space:string action_space:string normalized:bool left_out:[string]",
}
_CODES = dict(
    zip(
        ("bool", "ubyte", "ushort", "int", "long", "ulong", "float", "double"),
        "?BHiqQfd",
        strict=True,
    )
)
_SCALARS = {name: struct.Struct("<" + code) for name, code in _CODES.items()}
_FIELDS = {
    table: {
        field.split(":")[0]: (index, field.split(":")[1])
        for index, field in enumerate(fields.split())
    }
    for table, fields in TABLES.items()
}
_STEP_ROWS = ("flags", "rewards", "unscaled_rewards", "observations", "masks")
_STEP_FIELDS = frozenset((*_STEP_ROWS, "endings"))
_U32 = struct.Struct("<I")
_LENGTH = struct.Struct("<Q")
_ZEROS = bytes(8)

Message = dict[str, Any]


def decode(data: bytes | memoryview, table: str) -> Message:
    """The fields that are present. A vector of numbers is a memoryview of `data`."""
    message: Message = _read(memoryview(data), 0, table)
    return message


def _read(data: memoryview, at: int, kind: str) -> Any:
    scalar = _SCALARS.get(kind)
    if scalar:
        return scalar.unpack_from(data, at)[0]
    at += _U32.unpack_from(data, at)[0]
    if kind in _FIELDS:
        vtable = at - _SCALARS["int"].unpack_from(data, at)[0]
        places = data[vtable + 4 : vtable + (data[vtable] | data[vtable + 1] << 8)].cast("H")
        return {
            name: _read(data, at + place, inner)
            for (name, (_, inner)), place in zip(_FIELDS[kind].items(), places, strict=False)
            if place
        }
    count = _U32.unpack_from(data, at)[0]
    at += 4
    if kind == "string":
        return str(data[at : at + count], "utf-8", "surrogateescape")
    item = kind[1:-1]
    if item in _SCALARS:
        return data[at : at + count * _SCALARS[item].size].cast(_CODES[item])  # type: ignore[call-overload]
    return [_read(data, at + 4 * index, item) for index in range(count)]


def encode(message: Message, table: str, identifier: bytes) -> bytearray:
    """With its length in front. A vector of numbers is a list, or a buffer of the right type."""
    out = bytearray(12) + identifier
    _link(out, 8, _write_table(out, {"format_version": FORMAT_VERSION, **message}, table))
    _LENGTH.pack_into(out, 0, len(out) - 8)
    return out


def _link(out: bytearray, at: int, target: int) -> None:
    _U32.pack_into(out, at, target - at)


def _write_table(out: bytearray, message: Message, table: str) -> int:
    """Gives each field 8 aligned bytes, which is simpler than packing them and as valid."""
    fields = _FIELDS[table]
    places = [0] * len(fields)
    for order, name in enumerate(message):
        places[fields[name][0]] = 8 + 8 * order
    out += _ZEROS[: -len(out) % 2]
    vtable = len(out)
    out += struct.pack(f"<{len(places) + 2}H", 4 + 2 * len(places), 8 + 8 * len(message), *places)
    out += _ZEROS[: -len(out) % 8]
    start = at = len(out)
    out += bytes(8 + 8 * len(message))
    _U32.pack_into(out, start, start - vtable)
    for name, value in message.items():
        at += 8
        kind = fields[name][1]
        if kind in _SCALARS:
            _SCALARS[kind].pack_into(out, at, value)
        else:
            _link(out, at, _write(out, value, kind))
    return start


def _write(out: bytearray, value: Any, kind: str) -> int:
    if kind in _FIELDS:
        return _write_table(out, value, kind)
    # The count stands just before elements that are 8-byte aligned.
    out += _ZEROS[: (4 - len(out)) % 8]
    start = len(out)
    item = kind[1:-1]
    if kind == "string":
        text = value.encode("utf-8", "backslashreplace")
        out += _U32.pack(len(text)) + text + b"\0"
    elif item not in _SCALARS:
        out += _U32.pack(len(value)) + bytes(4 * len(value))
        for index, member in enumerate(value):
            _link(out, start + 4 + 4 * index, _write(out, member, item))
    elif isinstance(value, list):
        out += struct.pack(f"<I{len(value)}{_CODES[item]}", len(value), *value)
    else:
        view = memoryview(value)
        out += _U32.pack(view.nbytes // _SCALARS[item].size)
        out += view
    return start


@functools.lru_cache(maxsize=8)
def _blank_reply(names: tuple[str, ...], sizes: tuple[int, ...]) -> tuple[bytearray, list[Any]]:
    """An encoded reply with vectors of so many bytes, and a view of each."""
    reply = encode(dict(zip(names, map(bytes, sizes), strict=True)), "HostReply", b"RQHA")
    fields = decode(memoryview(reply)[8:], "HostReply")
    return reply, [fields[name].cast("B") for name in names]


def encode_reply(reply: Message) -> bytearray:
    """Most steps' replies have the same sizes, and are copied into one that was laid out before."""
    if not _STEP_FIELDS.issuperset(reply):
        return encode(reply, "HostReply", b"RQHA")
    encoded, views = _blank_reply(tuple(reply), tuple(map(len, reply.values())))
    for view, value in zip(views, reply.values(), strict=True):
        view[:] = value
    return encoded


class Channel:
    """The socket to the worker. Raises WorkerGone once the worker has gone."""

    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self._reader = self.socket.makefile("rb", buffering=1 << 16)

    def keep_from_children(self) -> None:
        self.socket.set_inheritable(False)

    def receive(self) -> Message:
        return decode(self._take(_LENGTH.unpack(self._take(8))[0]), "HostRequest")

    def send(self, reply: Message) -> None:
        try:
            self.socket.sendall(encode_reply(reply))
        except ConnectionError:
            raise WorkerGone from None

    def _take(self, size: int) -> bytes:
        try:
            data = self._reader.read(size)
        except ConnectionError:
            raise WorkerGone from None
        if len(data) < size:
            raise WorkerGone
        return data
