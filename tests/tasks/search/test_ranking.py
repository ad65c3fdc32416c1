from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import topicdice as td
from topicdice.cli import main
from topicdice.io.archive.container import read_archive, write_archive
from topicdice.tasks.search import smoothing
from topicdice.text import encoder_files

SAMPLES = Path(__file__).parents[2] / "samples"
DENSE_SAMPLE = SAMPLES / "format-1-index-embeddings.topicdice"
REVIEWS = ["The battery died in a day", "The courier lost my parcel", "A sharp and bright screen", "It is not for me"]


def get_scores(index, **query):
    return {hit.id: hit.score for hit in index.search(n=5, **query)}


def test_released_index_retains_its_scores_after_saving(tmp_path):
    td.load(SAMPLES / "format-1-index.topicdice").save(tmp_path / "index")
    for index in map(td.load, (SAMPLES / "format-1-index.topicdice", tmp_path / "index")):
        expected = {"0008": 0.3459, "0007": 0.33179, "0015": 0.32934, "0012": 0.32069, "123456789012345678": 0.28267}
        assert get_scores(index, words="battery charger late delivery b") == pytest.approx(expected, abs=1e-5)
        assert get_scores(index, like="0007") == pytest.approx({"0015": 0.53506, "0012": 0.39791}, abs=1e-5)


def test_example_queries_use_the_released_ranking(texts, tmp_path):
    index = td.SearchIndex(n_components=4).fit(texts)
    index.save(tmp_path / "index")
    header, arrays = read_archive(tmp_path / "index")
    del header["ranking"]
    released_index = td.SearchIndex.from_archive(header, arrays)
    assert index.search(like=1) == released_index.search(like=1)
    assert index.search(examples=texts[:2]) == released_index.search(examples=texts[:2])
    assert index.search("sky1 sea2") != released_index.search("sky1 sea2")


def test_isolated_exact_match_ranks_above_a_cluster_of_partial_matches(texts):
    cluster = [f"zebra zebra okapi okapi herd{number}" for number in range(30)]
    index = td.SearchIndex(n_components=4).fit([*texts, *cluster, "zebra okapi sky1 law1 law2"])
    assert index.search("zebra okapi sky1")[0].row == 330


def test_single_letter_has_a_reduced_weight_but_still_matches():
    index = td.SearchIndex(n_components=2).fit(["vitamin c", "vitamin k", "k zebra", "okapi hen"])
    assert index.search("vitamin k")[0].row == 1
    assert index.search("c okapi")[0].row == 3


@pytest.mark.parametrize("copy_count", [3, 30])
def test_duplicates_have_equal_scores_at_the_candidate_limit(texts, monkeypatch, copy_count):
    monkeypatch.setattr(smoothing, "CANDIDATE_COUNT", 20)
    hits = td.SearchIndex(n_components=4).fit(texts[:80] * copy_count).search("sea1 sea2", 15)
    assert [hit.copies for hit in hits] == [copy_count] * 15


def test_smoothed_stream_scores_are_independent_of_the_stream(texts):
    interest = td.SearchIndex(n_components=4).fit(texts[:200]).interest("war1 war2 zebra")
    stream = [*texts[200:220], "zebra war3", "okapi"]
    assert_allclose(interest.score(stream), [interest.score([text])[0] for text in stream], rtol=1e-4)


def test_dense_sample_searches_by_id_and_saves_without_its_encoder(tmp_path, monkeypatch):
    monkeypatch.setattr(encoder_files, "find_spec", lambda name: None)
    index = td.load(DENSE_SAMPLE)
    assert index.embeddings == "sentence-transformers/all-MiniLM-L6-v2"
    assert {hit.id for hit in index.search(like="0007", n=2)} == {"0012", "0015"}
    index.save(tmp_path / "index")
    assert td.load(tmp_path / "index").search(like="0007") == index.search(like="0007")
    with pytest.raises(td.InputError, match="pip install"):
        index.search("battery")


@pytest.mark.parametrize(
    ("header_changes", "corrupt_array"),
    [
        ({}, lambda array: array[1:]),
        ({}, lambda array: array * np.nan),
        ({"encoder": {"model": 1, "fingerprint": "a"}}, np.copy),
        ({"ranking": {"dense_weight": 0.5}}, np.copy),
        ({"ranking": []}, np.copy),
    ],
)
def test_rejects_corrupt_embeddings_and_settings(header_changes, corrupt_array, tmp_path):
    header, arrays = read_archive(DENSE_SAMPLE)
    arrays["embeddings"] = corrupt_array(arrays["embeddings"])
    write_archive(tmp_path / "index", header | header_changes, arrays)
    with pytest.raises(td.InputError, match="corrupt"):
        td.SearchIndex.load(tmp_path / "index")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"embeddings": "vectors.npy"}, "must encode queries"),
        ({"embeddings": np.ones((4, 2))}, "must encode queries"),
        ({"embeddings": "all-MiniLM-L6-v2", "method": "bm25"}, "embeddings does not apply to method 'bm25'"),
    ],
)
def test_rejects_inapplicable_embeddings(settings, message):
    with pytest.raises(td.InputError, match=message):
        td.SearchIndex(**settings).fit(REVIEWS)


@pytest.mark.embeddings
def test_dense_index_matches_texts_without_a_shared_word(embedding_model, tmp_path):
    td.SearchIndex(embeddings=embedding_model).fit(REVIEWS).save(tmp_path / "index")
    index = td.load(tmp_path / "index").add(["The dog barked all night"])
    assert [index.search(words)[0].row for words in ("missing delivery", "noisy puppy", "not for me")] == [1, 4, 3]
    assert index.search(examples=["<p>Great display</p>"])[0].row == 2
    hit = index.search("missing delivery")[0]
    scores = index.interest("shipment").score(["My package never came", "A tasty soup", ""])
    assert scores[0] > scores[1] >= scores[2] == 0
    assert index.run({"q": "missing delivery"})["q"][0] == (hit.id, hit.score)
    with pytest.warns(UserWarning, match="No word of the query"):
        assert index.search(" ") == []


@pytest.mark.embeddings
def test_index_command_accepts_embeddings(embedding_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("reviews.txt").write_text("\n".join(REVIEWS))
    assert main(["index", "reviews.txt", "--out", "index", "--embeddings", embedding_model]) == 0
    assert main(["search", "index", "display", "--top", "1"]) == 0
    assert "bright screen" in capsys.readouterr().out
    assert main(["index", "reviews.txt", "--out", "other", "--embeddings", "./absent"]) == 2
    assert "--embeddings" in capsys.readouterr().err
    assert not Path("other").exists()
