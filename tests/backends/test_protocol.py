"""LDA by CVB0 and PLSA must run on a back end whose arrays NumPy cannot read."""

import inspect
from types import SimpleNamespace
from typing import get_protocol_members

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import topicdice as td
from topicdice.backends.cpu.backend import CpuBackend
from topicdice.backends.protocol import Backend, DeviceArray, HostBackend
from topicdice.inference.factors import Factor
from topicdice.runtime.progress import use_checkpoint_callback
from topicdice.runtime.snapshots import restore_snapshot, take_snapshot


class OpaqueArray:
    def __init__(self, array):
        self._array, self.shape = array, array.shape

    def __len__(self):
        return len(self._array)

    def __array__(self, *args, **kwargs):
        raise AssertionError("NumPy read a device array")


def unwrap_arrays(value):
    if isinstance(value, Factor):
        return SimpleNamespace(**{name: getattr(value, name)._array for name in ("counts", "values", "gradient")})
    if hasattr(value, "_make"):
        return value._make(map(unwrap_arrays, value))
    return value._array if isinstance(value, OpaqueArray) else value


def convert_state(block, convert):
    if block is not None and block.state is not None:
        vars(block.state).update({name: convert(array) for name, array in vars(block.state).items()})


class OpaqueBackend:
    """Delegates only the members of `Backend` to the CPU, with a different array type and block count."""

    array_type = OpaqueArray

    def copy_to_device(self, array):
        return OpaqueArray(array.copy())

    def copy_to_host(self, array):
        return array._array.copy()

    def count_blocks(self, cell_count, byte_count):
        return 3

    def build_block(self, *args):
        return CpuBackend.build_block(self, *args)

    def __getattr__(self, name):
        assert name in get_protocol_members(Backend)
        signature = inspect.signature(getattr(Backend, name))

        def call_cpu(*args):
            arguments = signature.bind(self, *args).arguments
            for parameter, value in arguments.items():
                if signature.parameters[parameter].annotation is DeviceArray:
                    assert value is None or isinstance(value, OpaqueArray), f"{name} got {parameter} in host memory"
            convert_state(arguments.get("block"), unwrap_arrays)
            result = getattr(CpuBackend, name)(*map(unwrap_arrays, args))
            convert_state(arguments.get("block"), OpaqueArray)
            return OpaqueArray(result) if signature.return_annotation is DeviceArray else result

        return call_cpu


def restore_from_snapshot(engine, scores, end, tol):
    """A checkpoint hook that replaces the state of the engine and of each block by a copy from host memory."""
    backend = engine.corpus.backend

    def copy_state(state):
        tree, arrays = take_snapshot(state, backend)
        assert arrays
        assert all(isinstance(array, np.ndarray) for array in arrays.values())
        return restore_snapshot(tree, arrays, state, backend)

    copy_state(engine)
    engine.corpus.map_blocks(lambda block, _: copy_state(block.state))
    return scores, end


@pytest.mark.parametrize(
    "model",
    [
        td.LDA(4),
        td.LDA(4, seed_words=[[1, 2]]),
        td.PLSA(4),
        td.PLSA(4, method="hybrid", inverse_temperature=0.9, seed_words=[[1, 2]]),
    ],
    ids=repr,
)
def test_fit_transform_and_checkpoints_access_tables_only_through_the_backend(model, monkeypatch):
    counts = sp.csr_array(np.random.default_rng(0).poisson(1.0, (90, 60)))
    model.set_params(random_state=0, max_iter=20)
    with monkeypatch.context() as patch:
        patch.setattr(CpuBackend, "count_blocks", OpaqueBackend.count_blocks)
        expected = model.fit(counts).components_, model.doc_topic_, model.history_, model.transform(counts)
    monkeypatch.setattr(type(model), "_get_backend", lambda _: OpaqueBackend())
    with use_checkpoint_callback(restore_from_snapshot):
        actual = model.fit(counts).components_, model.doc_topic_, model.history_, model.transform(counts)
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_array_equal(actual_array, expected_array)


def test_the_cpu_backend_implements_every_member():
    assert get_protocol_members(HostBackend) <= vars(CpuBackend).keys()
