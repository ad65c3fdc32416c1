import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topicdice.core.errors import InputError
from topicdice.io.archive.container import read_archive, write_archive
from topicdice.io.atomic import replace_atomically

HEADER = json.dumps({"format": "topicdice", "version": 1})


def write_zip(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def encode_npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


class UnpickleProbe:
    """Creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_content_round_trips_with_reproducible_bytes(tmp_path):
    arrays = {"b": np.arange(6.0).reshape(2, 3), "a": np.array([1, 2], np.int8)}
    write_archive(tmp_path / "one", {"名": ["值"]}, arrays)
    write_archive(tmp_path / "two", {"名": ["值"]}, dict(reversed(arrays.items())))
    header, loaded = read_archive(tmp_path / "one")
    assert header == {"名": ["值"]}
    assert all(np.array_equal(loaded[name], arrays[name]) for name in arrays)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "model").write_text("old")
    with pytest.raises(ValueError, match="allow_pickle"):
        write_archive(tmp_path / "model", {}, {"a": np.array([object()])})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_rejects_a_missing_parent_directory(tmp_path):
    with pytest.raises(InputError, match="directory does not exist"), replace_atomically(tmp_path / "no" / "file"):
        pass


def test_a_newer_format_requires_an_upgrade(tmp_path):
    path = write_zip(tmp_path / "m", {"header.json": json.dumps({"format": "topicdice", "version": 2})})
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        read_archive(path)


def test_rejects_pickles_and_object_arrays_without_unpickling(tmp_path):
    probe = UnpickleProbe(tmp_path / "ran")
    (tmp_path / "pickle").write_bytes(pickle.dumps(probe))
    write_zip(tmp_path / "objects", {"header.json": HEADER, "a.npy": encode_npy(np.array([probe]))})
    for name in ("pickle", "objects"):
        with pytest.raises(InputError, match="damaged or is not a topicdice model"):
            read_archive(tmp_path / name)
    assert not probe.path.exists()


def test_rejects_a_declared_shape_larger_than_the_member(tmp_path):
    corrupt_member = encode_npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }")
    with pytest.raises(InputError, match="damaged"):
        read_archive(write_zip(tmp_path / "m", {"header.json": HEADER, "a.npy": corrupt_member}))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(offset=st.integers(0, 10**6), byte=st.integers(0, 255), truncate=st.booleans())
def test_corruption_raises_input_error_or_has_no_effect(tmp_path_factory, offset, byte, truncate):
    path = tmp_path_factory.getbasetemp() / "damaged.topicdice"
    write_archive(path, {"kind": "test"}, {"a": np.arange(4.0)})
    data = bytearray(path.read_bytes())
    data[offset % len(data)] = byte
    path.write_bytes(data[: offset % len(data)] if truncate else data)
    try:
        header, arrays = read_archive(path)
    except InputError:
        return
    assert header == {"kind": "test"}
    assert all(array.tolist() == [0, 1, 2, 3] for array in arrays.values())
