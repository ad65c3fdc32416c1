"""Convert the mutable state of an engine or a block to JSON data and arrays, and restore it.

A snapshot names no class and constructs no object. It is restored into the same state of a newly initialized fit.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from topicdice.core.arrays import allocate_empty
from topicdice.runtime.blocks import BlockBackend, BlockMatrix

_DEVICE_PREFIX = "device-"  # marks the name of an array that is restored to the back end's memory


def take_snapshot(state: Any, backend: BlockBackend) -> tuple[Any, dict[str, NDArray]]:
    """Return a JSON-serializable tree for `state`, and its arrays by name, in host memory."""
    arrays: dict[str, NDArray] = {}
    return _encode_node(state, {}, arrays, backend), arrays


def restore_snapshot(tree: Any, arrays: dict[str, NDArray], target: Any, backend: BlockBackend) -> Any:
    """Restore a snapshot into `target` and return it. Objects are modified in place, since they may be shared."""
    for name, array in arrays.items():  # one at a time, to avoid two copies of all arrays
        if name.startswith(_DEVICE_PREFIX):
            arrays[name] = backend.copy_to_device(_copy_aligned(array))
        else:
            arrays[name] = _copy_aligned(array) if array.ndim else array[()]
    return _restore_node(tree, target, arrays)


# These two are not closures: a recursive closure is a reference cycle, which would keep every block's arrays in memory.
def _encode_node(item: Any, names: dict[int, str], arrays: dict[str, NDArray], backend: BlockBackend) -> Any:
    on_device = isinstance(item, backend.array_type)
    if on_device or isinstance(item, np.ndarray | np.generic):
        if id(item) not in names:
            names[id(item)] = name = f"{_DEVICE_PREFIX if on_device else ''}{len(arrays)}"
            arrays[name] = backend.copy_to_host(item) if on_device else np.asarray(item)
        return {"array": names[id(item)]}
    if isinstance(item, float):
        return {"float": item.hex()}
    if item is None or isinstance(item, int | str):
        return {"value": item}
    if isinstance(item, tuple | list):
        return {"items": [_encode_node(child, names, arrays, backend) for child in item]}
    if type(item).__module__.startswith("topicdice.") and not isinstance(item, (BlockMatrix, type(backend))):
        return {"fields": {name: _encode_node(value, names, arrays, backend) for name, value in vars(item).items()}}
    return None


def _restore_node(node: Any, target: Any, arrays: dict[str, NDArray]) -> Any:
    match node:
        case {"array": name}:
            return arrays[name]
        case {"float": hex_string}:
            return float.fromhex(hex_string)
        case {"value": value}:
            return value
        case {"items": items}:
            restored_items = [
                _restore_node(child, target_item, arrays) for child, target_item in zip(items, target, strict=True)
            ]
            return getattr(target, "_make", type(target))(restored_items)
        case {"fields": fields}:
            vars(target).update(
                {name: _restore_node(value, vars(target).get(name), arrays) for name, value in fields.items()}
            )
    return target


def _copy_aligned(array: NDArray) -> NDArray:
    copy = allocate_empty(1, array.nbytes, np.uint8)[0, : array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
