"""Writes small TorchScript archives, as torch.jit.save does, without Python's torch."""

import pickle
import struct
import textwrap
import zipfile

import numpy as np


def _text(text):
    return pickle.BINUNICODE + struct.pack("<I", len(text)) + text.encode()


def _number(number):
    return pickle.BININT + struct.pack("<i", number)


def _tuple(*items):
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _name(module, name):
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tensor(key, array, learns):
    kinds = {"float32": "Float", "float64": "Double", "int64": "Long", "bool": "Bool"}
    kind = _name("torch", f"{kinds[array.dtype.name]}Storage")
    storage = _tuple(_text("storage"), kind, _text(key), _text("cpu"), _number(array.size))
    arguments = _tuple(
        storage + pickle.BINPERSID,
        _number(0),
        _tuple(*map(_number, array.shape)),
        _tuple(*(_number(stride // array.itemsize) for stride in array.strides)),
        pickle.NEWTRUE if learns else pickle.NEWFALSE,
        _name("collections", "OrderedDict") + pickle.EMPTY_TUPLE + pickle.REDUCE,
    )
    return _name("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE


def save_module(path, body, returns="Tensor", frozen=None, buffers=None, **shapes):
    """A module with small random parameters of these shapes. `body` is that of forward(self, x).

    `frozen` and `buffers` give the arrays that do not learn, by name."""
    random = np.random.default_rng(0)
    arrays = {name: random.normal(0, 0.1, shape).astype("<f4") for name, shape in shapes.items()}
    parameters = [*arrays, *(frozen or {})]
    arrays |= (frozen or {}) | (buffers or {})
    code = [
        "class Net(Module):",
        f"  __parameters__ = {parameters}",
        f"  __buffers__ = {list(buffers or {})}",
        *(f"  {name} : Tensor" for name in arrays),
        "  training : bool",
        f"  def forward(self: __torch__.Net, x: Tensor) -> {returns}:",
        textwrap.indent(body, "    "),
    ]
    members = b"".join(
        _text(name) + _tensor(name, array, name in shapes) for name, array in arrays.items()
    )
    members += _text("training") + pickle.NEWTRUE
    module = _name("__torch__", "Net") + pickle.EMPTY_TUPLE + pickle.NEWOBJ
    module += pickle.EMPTY_DICT + pickle.MARK + members + pickle.SETITEMS + pickle.BUILD
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("net/version", "3\n")
        archive.writestr("net/code/__torch__.py", "\n".join(code) + "\n")
        archive.writestr("net/constants.pkl", pickle.dumps((), 2))
        archive.writestr("net/data.pkl", pickle.PROTO + b"\2" + module + pickle.STOP)
        for name, array in arrays.items():
            archive.writestr(f"net/data/{name}", array.tobytes())
