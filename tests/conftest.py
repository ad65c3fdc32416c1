import os
from importlib.util import find_spec

import pytest


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch, request):
    """An empty TOPICDICE_CACHE_DIR for each test, so that no test reads or writes the user's cache."""
    directory = tmp_path_factory.getbasetemp() / f"cache-{id(request.node)}"
    monkeypatch.setenv("TOPICDICE_CACHE_DIR", str(directory))
    return directory


@pytest.fixture(scope="session")
def embedding_model():
    """The name of a real model, for tests marked `embeddings`. Its first use downloads it."""
    if find_spec("sentence_transformers") is None:
        (pytest.fail if os.environ.get("TOPICDICE_REQUIRE_EMBEDDINGS") else pytest.skip)("needs topicdice[embeddings]")
    return "sentence-transformers/all-MiniLM-L6-v2"
