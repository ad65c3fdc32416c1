"""Sequences of batches that are stored in memory or on disk.

A disk store uses a temporary file that is anonymous except on Windows. The operating system deletes it when the process
exits for any reason, so its pickles are read only by the process that wrote them.
"""

import mmap
import pickle
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from topicdice.runtime.memory import release_memory

_MIN_MAPPED_BYTES = 2**12  # smaller arrays are serialized inside the pickle


class Extent(NamedTuple):
    """A byte range of a file."""

    start: int
    size: int


class SpillFile:
    """An anonymous file in `directory` that allocates extents and reuses freed ones."""

    def __init__(self, directory: str | None) -> None:
        self._directory = directory or tempfile.gettempdir()
        self._file = tempfile.TemporaryFile(buffering=0, dir=self._directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._end = 0
        self._free_offsets: dict[int, list[int]] = defaultdict(list)  # offsets, by allocation size

    def write_extent(self, data: Any) -> Extent:
        remaining = memoryview(data)
        allocation_size = _round_to_granularity(len(remaining))
        extent = Extent(
            self._free_offsets[allocation_size].pop() if self._free_offsets[allocation_size] else self._end,
            len(remaining),
        )
        self._end = max(self._end, extent.start + allocation_size)
        try:
            self._file.seek(extent.start)
            while remaining:
                remaining = remaining[self._file.write(remaining) :]
        except OSError as error:
            error.filename = self._directory
            raise
        return extent

    def map_extent(self, extent: Extent) -> NDArray[np.uint8]:
        """Memory-map `extent`. Pages are resident only after access, and only while the array is referenced."""
        return np.frombuffer(mmap.mmap(self._file.fileno(), extent.size, offset=extent.start), np.uint8)

    def free_extent(self, extent: Extent) -> None:
        self._free_offsets[_round_to_granularity(extent.size)].append(extent.start)


class MemoryBatchStore[Item](list[Item]):
    """A batch store in memory."""

    def update_items[Result](self, function: Callable[[Item], Result]) -> list[Result]:
        """Call `function` on each item, which it may modify, and return the results."""
        return [function(item) for item in self]


class DiskBatchStore[Item]:
    """A batch store that loads one item at a time. Arrays are memory-mapped, so in-place updates need no copy."""

    def __init__(self, spill_file: SpillFile) -> None:
        self._spill_file = spill_file
        self._item_extents: list[list[Extent]] = []  # the extent of the pickle, then those of its arrays

    def __len__(self) -> int:
        return len(self._item_extents)

    def __getitem__(self, index: int) -> Item:
        return _unpickle_item([self._spill_file.map_extent(extent) for extent in self._item_extents[index]])

    def __iter__(self) -> Iterator[Item]:
        release_memory()
        return map(self.__getitem__, range(len(self)))

    def append(self, item: Item) -> None:
        self._item_extents.append(self._write_item(item, {}))

    def update_items[Result](self, function: Callable[[Item], Result]) -> list[Result]:
        """Call `function` on each item, write back its modifications, and return the results."""
        release_memory()
        return [self._update_item(index, function) for index in range(len(self))]

    def _update_item[Result](self, index: int, function: Callable[[Item], Result]) -> Result:
        old_extents = self._item_extents[index]
        views = [self._spill_file.map_extent(extent) for extent in old_extents]
        item = _unpickle_item(views)
        result = function(item)
        self._item_extents[index] = self._write_item(
            item, dict(zip(map(get_memory_range, views), old_extents, strict=True))
        )
        for extent in set(old_extents) - set(self._item_extents[index]):
            self._spill_file.free_extent(extent)
        return result

    def _write_item(self, item: Item, mapped_extents: dict[tuple[int, int], Extent]) -> list[Extent]:
        pickled, buffers = pickle_with_buffers(item)
        return [
            self._spill_file.write_extent(pickled),
            *(
                mapped_extents.get(get_memory_range(buffer)) or self._spill_file.write_extent(buffer)
                for buffer in buffers
            ),
        ]


type BatchStore[Item] = MemoryBatchStore[Item] | DiskBatchStore[Item]


def pickle_with_buffers(item: Any, dumps: Callable[..., bytes] = pickle.dumps) -> tuple[bytes, list[NDArray[np.uint8]]]:
    """Return the pickle of `item` and, as out-of-band buffers, the bytes of its large arrays without a copy."""
    buffers = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _MIN_MAPPED_BYTES:
            buffers.append(np.frombuffer(buffer.raw(), np.uint8))
        return buffer.raw().nbytes < _MIN_MAPPED_BYTES

    return dumps(item, protocol=5, buffer_callback=is_in_band), buffers


def get_memory_range(array: NDArray) -> tuple[int, int]:
    """Return the address and byte size of `array`."""
    return array.ctypes.data, array.nbytes


def _unpickle_item(views: list[Any]) -> Any:
    return pickle.loads(views[0], buffers=views[1:])


def _round_to_granularity(size: int) -> int:
    return -(-size // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
