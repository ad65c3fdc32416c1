"""Run peers that have no build for the project's Python in a subprocess with their own environment."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any

REQUIREMENTS = Path(__file__).with_name("peer-requirements.txt")
COMMAND = [
    "uv",
    "run",
    "-q",
    "--no-project",
    "--isolated",
    "--python",
    "3.11",
    "--with-requirements",
    REQUIREMENTS,
]


def run_in_peer_environment(generator: Callable[..., Iterator[Any]]) -> Callable[..., Iterator[Any]]:
    """Proxy a generator function. The subprocess computes an item only on request, so it never overlaps a timing."""

    @wraps(generator)
    def iterate_items(*arguments: Any) -> Iterator[Any]:
        with subprocess.Popen([*COMMAND, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            request = pickle.dumps((generator.__module__, generator.__name__, arguments))
            while True:
                process.stdin.write(request)
                process.stdin.flush()
                if not process.stdout.peek(1):
                    break
                yield pickle.load(process.stdout)
                request = b"\n"
        if process.returncode:
            raise RuntimeError(f"{generator.__name__} exited with code {process.returncode} in the peer environment")

    return iterate_items


def serve_items() -> None:
    """Write one pickled item for each request on standard input. The peer's own output goes to standard error."""
    with os.fdopen(os.dup(1), "wb") as output:
        os.dup2(2, 1)
        module_name, function_name, arguments = pickle.load(sys.stdin.buffer)
        for item in getattr(import_module(module_name), function_name).__wrapped__(*arguments):
            pickle.dump(item, output)
            output.flush()
            if not sys.stdin.buffer.read(1):
                break


if __name__ == "__main__":
    serve_items()
