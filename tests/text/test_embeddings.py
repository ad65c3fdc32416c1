import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from topicdice.core.errors import InputError, InputWarning
from topicdice.text import embedding_cache, encoder_files
from topicdice.text.embedding_cache import VectorCache, get_cache_path
from topicdice.text.embeddings import Encoder, load_vectors, open_embeddings

TEXTS = ["The battery died in a day", "My parcel never came", "电池不耐用", "The charge does not last", "ok"]


def run_python(code, **environment):
    command = [sys.executable, "-c", f"from topicdice.text.embeddings import *\n{code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("dtype", [np.float16, ">f8", np.int8])
def test_loads_unit_rows_from_an_array_or_a_file(tmp_path, dtype):
    array = np.asfortranarray(np.array([[3, 4], [0, 0], [0, -100]], dtype))
    np.save(tmp_path / "vectors.npy", array)
    for source in (array, array.tolist(), tmp_path / "vectors.npy", str(tmp_path / "vectors.npy")):
        vectors = open_embeddings(source)
        assert vectors.dtype == np.float32
        np.testing.assert_allclose(vectors, [[0.6, 0.8], [0, 0], [0, -1]])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((2, 4)), "has 2 rows, but the input has 3 documents"),
        (np.array([[1, 0], [np.nan, 1], [1, 1]]), "Row 2 of .*vectors.npy contains NaN"),
        (np.array([[1, 0], [1, 1], [np.inf, 1]]), "Row 3 of"),
        (np.ones(3), r"not an array of shape \(3,\)"),
        (np.full((3, 2), "a"), "must be a numeric matrix"),
        (np.zeros((3, 2)), "Every row"),
        (np.ones((3, 2), object), "write it with numpy.save from an array of floats"),
    ],
)
def test_rejects_invalid_vectors(tmp_path, array, message):
    np.save(tmp_path / "vectors.npy", array)
    with pytest.raises(InputError, match=message):
        load_vectors(tmp_path / "vectors.npy", 3)


def test_rejects_missing_and_truncated_files(tmp_path):
    path = tmp_path / "vectors.npy"
    with pytest.raises(InputError, match=r"Cannot read .*No such file"):
        open_embeddings(path)
    np.save(path, np.ones((50, 50)))
    for byte_count in (500, 20, 0):
        path.write_bytes(path.read_bytes()[:byte_count])
        with pytest.raises(InputError, match="not a complete numeric array"):
            open_embeddings(path)


def test_missing_extra_error_names_the_install_command(monkeypatch):
    monkeypatch.setattr(encoder_files, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[embeddings\]'"):
        open_embeddings("all-MiniLM-L6-v2")


def test_rejects_a_path_without_a_model(tmp_path, monkeypatch):
    monkeypatch.setattr(encoder_files, "find_spec", lambda name: True)
    for path, message in ((tmp_path, "has no model"), (f"{tmp_path}/absent", "is not a directory"), (" ", "is empty")):
        with pytest.raises(InputError, match=message):
            open_embeddings(path)


def test_cache_evicts_the_oldest_vectors(monkeypatch):
    monkeypatch.setattr(embedding_cache, "MAX_CACHE_BYTES", 2**20)
    keys = [number.to_bytes(16) for number in range(3000)]
    with VectorCache() as cache:
        for start in range(0, len(keys), 50):
            cache.write_vectors({key: key * 96 for key in keys[start : start + 50]})
        vectors = cache.read_vectors(keys)
    assert 400 < len(vectors) < 700
    assert vectors == {key: key * 96 for key in keys[-len(vectors) :]}
    assert get_cache_path().stat().st_size < 1.2 * 2**20


def test_corrupt_cache_warns_and_is_ignored():
    get_cache_path().parent.mkdir(parents=True)
    get_cache_path().write_bytes(b"not a database" * 100)
    with pytest.warns(InputWarning, match="TOPICDICE_CACHE_DIR"), VectorCache() as cache:
        cache.write_vectors({b"key": b"vector"})
        assert cache.read_vectors([b"key"]) == {}


@pytest.fixture(scope="module")
def encoder(embedding_model):
    return open_embeddings(embedding_model)


@pytest.mark.embeddings
def test_vectors_equal_those_of_sentence_transformers_in_any_batch(encoder):
    from sentence_transformers import SentenceTransformer

    reference = SentenceTransformer(str(encoder.resolve_files().directory), device="cpu")
    vectors = encoder.encode([*TEXTS, " ", TEXTS[0]])
    np.testing.assert_allclose(vectors[:5], [reference.encode(text) for text in TEXTS], atol=1e-5)
    assert not vectors[5].any()
    assert (vectors[6] == vectors[0]).all()
    assert encoder.encode([]).shape == (0, 384)


@pytest.mark.embeddings
def test_vectors_do_not_depend_on_the_thread_count(encoder):
    texts = [f"{text} {number} " * (1 + number) for text in TEXTS for number in range(7)]
    expected = encoder.encode(texts, n_jobs=1)
    get_cache_path().unlink()
    assert (encoder.encode(texts, n_jobs=3) == expected).all()


@pytest.mark.embeddings
def test_vector_covers_the_end_of_a_long_text(encoder):
    prefix, suffix = "The hotel room was clean and quiet. " * 40, "The goalkeeper saved a penalty. " * 50
    vectors = encoder.encode([prefix, prefix + suffix, suffix])
    assert min(vectors[1] @ vectors[0], vectors[1] @ vectors[2]) > vectors[0] @ vectors[2] + 0.25


@pytest.mark.embeddings
@pytest.mark.parametrize("text", ["word " * 3000, "电池不耐用" * 500, "simple " * 300 + "1,2;" * 900])
def test_windows_partition_a_text_within_the_token_limit(encoder, text):
    token_counts, _, windows = zip(*encoder._sentence_model._split_windows([(0, text)], ""), strict=True)
    assert max(token_counts) <= 256
    assert sorted("".join(windows)) == sorted(text)


@pytest.mark.embeddings
def test_cache_has_no_text_and_avoids_importing_torch(encoder, capsys):
    expected = encoder.encode(TEXTS * 2)
    assert "Encoding 5 texts" in capsys.readouterr().err
    assert b"battery" not in get_cache_path().read_bytes()
    code = (
        f"import sys; print(open_embeddings({encoder.model!r}).encode({TEXTS * 2!a}).tolist(), 'torch' in sys.modules)"
    )
    result = run_python(code, HF_HUB_OFFLINE="1")
    assert (result.stdout, result.stderr) == (f"{expected.tolist()} False\n", "")
    assert (pickle.loads(pickle.dumps(encoder)).encode(TEXTS * 2) == expected).all()


@pytest.mark.embeddings
def test_directory_model_uses_prompts_and_detects_changes(encoder, tmp_path):
    directory = shutil.copytree(encoder.resolve_files().directory, tmp_path / "model")
    fingerprint = open_embeddings(directory).fingerprint
    (directory / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"query": "query: "}}))
    with pytest.raises(InputError, match="has changed since fitting"):
        Encoder(directory, fingerprint=fingerprint).encode(TEXTS)
    directory_encoder = Encoder(directory)
    vectors = [directory_encoder.encode(["battery"], role=role)[0] for role in ("query", "document")]
    np.testing.assert_allclose(vectors, encoder.encode(["query: battery", "battery"]), atol=1e-5)


@pytest.mark.embeddings
def test_rejects_a_model_with_custom_code(encoder, tmp_path):
    directory = shutil.copytree(encoder.resolve_files().directory, tmp_path / "model")
    (directory / "custom.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    (directory / "modules.json").write_text(json.dumps([{"idx": 0, "name": "0", "path": "", "type": "custom.Module"}]))
    with pytest.raises(InputError, match="requires custom code"):
        Encoder(directory).encode(TEXTS)
    assert not (tmp_path / "imported").exists()


@pytest.mark.embeddings
def test_download_errors_name_their_cause(embedding_model, tmp_path):
    request_paths = []

    class NotFoundHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_paths.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), NotFoundHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        environment = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        try:
            stored = run_python("Encoder('owner/stored').encode(['text'])", **environment)
            assert not request_paths
            unknown = run_python("open_embeddings('owner/unknown')", **environment)
        finally:
            server.shutdown()
    offline = run_python("open_embeddings('owner/unknown')", **environment, HF_HUB_OFFLINE="1")
    assert "download it with: hf download owner/stored" in stored.stderr.splitlines()[-1]
    assert "neither a directory nor an accessible model" in unknown.stderr.splitlines()[-1]
    assert "check the network connection" in offline.stderr.splitlines()[-1]
