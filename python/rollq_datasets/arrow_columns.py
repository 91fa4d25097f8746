"""Arrow's columns as NumPy's arrays. The fields of a struct are columns, and lists are axes."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from .table import Array, BadColumnError, Keys, Values


class _NoNumbersError(Exception):
    """The column is of a type such as a date or a map."""


class _UnevenListsError(Exception):
    """`share` says how far into the column the first list of another length is."""

    def __init__(self, index: int, count: int, why: str) -> None:
        super().__init__(why)
        self.share = (index + 0.5) / count


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def keys_in(fields: Iterable[pa.Field], outer: Keys = ()) -> Iterator[Keys]:
    for field in fields:
        kind = field.type.value_type if is_list(field.type) else field.type
        if pa.types.is_struct(kind):
            yield from keys_in(kind, (*outer, field.name))
        else:
            yield (*outer, field.name)


def field_of(struct: pa.Array, key: str) -> pa.Array:
    """It is null wherever the struct is."""
    return struct.flatten()[struct.type.get_field_index(key)]


def member_of(column: pa.Array, keys: Keys) -> pa.Array:
    """`column` is the one that the first key names."""
    for key in keys[1:]:
        if is_list(column.type):
            raise BadColumnError(keys, "it is in a list of structs; make the struct hold lists")
        column = field_of(column, key)
    return column


def _dense_lists(array: pa.Array) -> Array:
    if array.null_count:
        index = int(np.argmax(array.is_null().to_numpy(zero_copy_only=False)))
        raise _UnevenListsError(index, len(array), "one of its lists is null")
    if pa.types.is_fixed_size_list(array.type):
        length = array.type.list_size
    else:
        lengths = np.diff(array.offsets.to_numpy())
        length = lengths[0] if len(array) else 0
        for index in np.flatnonzero(lengths != length)[:1]:
            why = f"it has a list of {lengths[index]}, where the one before is of {length}"
            raise _UnevenListsError(int(index), len(array), why)
    items = _dense(array.flatten())
    if items.dtype.hasobject:
        raise _NoNumbersError
    return items.reshape(len(array), length, *items.shape[1:])


def _dense(array: pa.Array) -> Array:
    """A null among numbers becomes NaN."""
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return np.asarray(array.to_numpy_ndarray())
    if isinstance(kind, pa.BaseExtensionType):
        return _dense(array.storage)
    if pa.types.is_dictionary(kind):
        return _dense(array.dictionary_decode())
    if is_list(kind):
        return _dense_lists(array)
    if str(kind).removeprefix("large_").startswith(("string", "binary", "fixed_size_binary")):
        return np.array(array.to_pylist(), object)
    is_plain = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    if not (is_plain or pa.types.is_decimal(kind) or pa.types.is_null(kind)):
        raise _NoNumbersError
    if array.null_count or not is_plain:
        array = array.cast(pa.float64(), safe=False)
    return np.asarray(array.to_numpy(zero_copy_only=False))


def values_of(array: pa.Array, keys: Keys, first_row: int = 0, is_one_row: bool = False) -> Values:
    """`first_row` is for messages, and with `is_one_row` holds all of the array."""
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    rows = np.arange(len(array)) if missing is None else np.flatnonzero(~missing)
    try:
        data = _dense(array if missing is None else array.drop_null())
    except _UnevenListsError as error:
        row = first_row + (0 if is_one_row else rows[int(error.share * len(rows))])
        raise BadColumnError(keys, str(error), f", row {row}") from None
    except _NoNumbersError:
        why = f"it holds {array.type} and not numbers; see [data.columns] to choose another"
        raise BadColumnError(keys, why) from None
    if missing is None:
        return Values(data)
    whole = np.zeros((len(array), *data.shape[1:]), data.dtype)
    whole[rows] = data
    return Values(whole, missing)
