"""Back ends by name. Each is imported on first use, because it loads a compiler."""

from functools import cache
from pkgutil import resolve_name
from typing import cast

from topicdice.backends.protocol import Backend, HostBackend

_BACKEND_CLASSES = {"cpu": "topicdice.backends.cpu.backend:CpuBackend"}


@cache
def get_backend(name: str) -> Backend:
    """Return the process's instance of the back end `name`."""
    return resolve_name(_BACKEND_CLASSES[name])()


def get_host_backend() -> HostBackend:
    """Return the back end for algorithms that index their tables with NumPy."""
    return cast(HostBackend, get_backend("cpu"))
