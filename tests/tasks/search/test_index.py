import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import topicdice as td
from topicdice.io.archive.container import read_archive, write_archive
from topicdice.tasks.search import METHODS

SAMPLES = Path(__file__).parents[2] / "samples"


def build_small_index(method="blend", **settings):
    return td.SearchIndex(method, None if method in ("bm25", "cosine") else (4, 6), **settings)


def get_hit_ids(hits):
    return [hit.id for hit in hits]


def test_default_method_ranks_lexical_matches_before_topical_matches(texts):
    hits = td.SearchIndex().fit(texts).search("sea5", 60)
    matching_rows = {row for row, text in enumerate(texts) if "sea5" in text.split()}
    assert {hit.row for hit in hits[:10]} <= matching_rows < {hit.row for hit in hits}
    assert {hit.row % 4 for hit in hits} == {1}
    assert {hit.row for hit in build_small_index("bm25").fit(texts).search("sea5", 60)} == matching_rows


@pytest.mark.parametrize("method", METHODS)
def test_every_method_searches_saves_adds_and_filters(texts, method, tmp_path):
    index = build_small_index(method, n_jobs=1).fit(texts)
    hits = index.search("law1 law2")
    assert [hit.row % 4 for hit in hits] == [3] * 10
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert all(texts[hit.row].startswith(hit.start) for hit in hits)
    like_hits = index.search(like=1)
    assert [hit.row % 4 for hit in like_hits] == [0] * 10
    assert like_hits == [hit for hit in index.search(examples=texts[:1], n=11) if hit.id != "1"][:10]

    index.save(tmp_path / "one")
    build_small_index(method, n_jobs=3).fit(texts).save(tmp_path / "three")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "three").read_bytes()
    loaded = td.load(tmp_path / "one")
    assert loaded.search("law1 law2") == hits

    stream = [texts[hit.row] for hit in hits]
    interest = loaded.interest("law1 law2")
    assert_allclose(interest.score(stream), [hit.score for hit in hits], rtol=1e-4)
    assert_allclose(interest.score(stream[3:4]), hits[3].score, rtol=1e-4)

    loaded.add(["law3 law4 zebra", "okapi"]).save(tmp_path / "more")
    reloaded = td.SearchIndex.load(tmp_path / "more")
    assert (get_hit_ids(reloaded.search("zebra")), get_hit_ids(reloaded.search("okapi")), len(reloaded)) == (
        ["301"],
        ["302"],
        302,
    )
    assert_allclose(interest.score(stream), [hit.score for hit in hits], rtol=1e-4)


@pytest.mark.parametrize("method", ["bm25", "cosine"])
def test_incremental_indexing_equals_batch_indexing(texts, method):
    incremental_index = build_small_index(method).fit(texts[:2]).add(texts[2:100]).add(texts[100:])
    incremental_scores, batch_scores = (
        dict(index.run({"q": "sky1 law2"})["q"]) for index in (incremental_index, build_small_index(method).fit(texts))
    )
    assert incremental_scores == pytest.approx(batch_scores)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("corpus", [["fox"], ["fox", "fox"], ["fox hen", "owl"]])
def test_searches_minimal_collections(method, corpus):
    index = td.SearchIndex(method, None if method in ("bm25", "cosine", "lsa") else 3).fit(corpus)
    assert index.search("foxes")[0].row == 0


@pytest.mark.parametrize("query", ["zzyzx", "the of", "", "?!"])
def test_out_of_vocabulary_query_warns_and_returns_no_hits(query):
    index = build_small_index().fit(["red fox", "blue hen"])
    with pytest.warns(UserWarning, match="No word of the query"):
        assert index.search(query) == []
    with pytest.warns(UserWarning, match="no result, for 1 of the queries, such as 'a'"):
        assert [len(ranking) for ranking in index.run({"a": query, "b": "fox"}).values()] == [0, 2]
    assert index.search(f"fox {query}") == index.search("fox")


def test_example_without_hits_warns_with_the_cause():
    with pytest.warns(UserWarning, match="No words in 1"):
        index = build_small_index("bm25").fit(["red fox", "", "blue hen"])
    with pytest.warns(UserWarning, match="No other document"):
        assert index.search(like=1) == []
    with pytest.warns(UserWarning, match="The example is empty"):
        assert index.search(like=2) == []


def test_folds_accents_only_in_english():
    english_index = build_small_index("bm25").fit(["A café in Zürich", "The cafes of Zurich", "A pub"])
    assert get_hit_ids(english_index.search("cafe")) == get_hit_ids(english_index.search("Zürich")) == ["1", "2"]
    assert get_hit_ids(build_small_index("bm25", language="sv").fit(["bär", "bar"]).search("bär")) == ["1"]


def test_judgments_accept_numeric_and_trec_escaped_ids():
    index = build_small_index("bm25").fit([{"id": id, "text": id} for id in ("red fox", "7", "a%20hen")])
    run = index.run({"q 1": "fox", 2: "7", "q3": "20hen"})
    scores = index.evaluate(run, {"q%201": {"red%20fox": 1}, 2: {7: 1}, "q3": {"a%20hen": 1}})
    assert (scores.queries, scores.map) == (3, 1)


def test_empty_document_retains_its_row_and_never_matches():
    with pytest.warns(UserWarning, match="No words in 2 of 4 documents"):
        index = build_small_index().fit(["red fox", "", "the of", "blue fox"])
    assert sorted(get_hit_ids(index.search("fox"))) == ["1", "4"]


@pytest.mark.parametrize("method", METHODS)
def test_interest_matches_terms_absent_from_the_index(texts, method):
    scores = build_small_index(method).fit(texts).interest("zebra").score(iter(["okapi sky1", "a zebra sky1", ""]))
    assert scores[1] > 0 == scores[0] == scores[2]


def test_example_weight_is_independent_of_length(texts):
    index = build_small_index().fit(texts)
    scores = index.interest(examples=["sky1 sky2 " * 50, "sea1 sea2"]).score(texts)
    assert_allclose(scores, index.interest(examples=["sky1 sky2 sea1 sea2"]).score(texts), rtol=1e-5)
    assert scores.reshape(-1, 4)[:, :2].min() > scores.reshape(-1, 4)[:, 2:].max()
    assert len(index.interest(like=[1, 2]).score([])) == 0


def test_indexes_titles_unless_text_column_is_specified():
    records = [
        {"_id": "a", "title": "Zebras", "text": "They graze."},
        {"_id": "b", "title": None, "text": "Owls hunt."},
    ]
    index = (
        build_small_index("bm25")
        .fit(records)
        .add([{"_id": "c", "title": "Okapi", "text": "It hides."}])
        .add(["Hens peck."])
    )
    assert get_hit_ids(index.search("zebra okapi hen")) == ["a", "c", "4"]
    assert "zebra" not in build_small_index("bm25").fit(records, text="text").vocabulary_


def test_hit_contains_text_prefix_without_markup():
    (hit,) = build_small_index("bm25").fit(["<p>Fish &amp;\n chips</p>" + "鱼" * 99]).search("chips")
    assert hit.start == "Fish & chips " + "鱼" * 35


def test_rejected_add_leaves_index_unchanged():
    index = build_small_index().fit([{"id": "7", "text": "red fox"}, {"id": "x", "text": "blue hen"}])
    with pytest.raises(td.InputError, match="already has a document 'x'"):
        index.add([{"id": "y", "text": "owl"}, {"id": "x", "text": "bat"}])
    assert "owl" not in index.vocabulary_
    assert index.add(["owl"]).ids_ == ["7", "x", "8"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: td.SearchIndex("bm26").fit(["fox"]), "method"),
        (lambda: td.SearchIndex("bm25", 10).fit(["fox"]), "n_components does not apply to method 'bm25'"),
        (lambda: td.SearchIndex(weighting="tf").fit(["fox"]), "weighting does not apply to method 'blend'"),
        (lambda: td.SearchIndex(n_components=[4, 0]).fit(["fox"]), "n_components must be .* not 0"),
        (lambda: td.SearchIndex(n_components=[4000, 4000]).fit(["fox"]), "at most 5,000, not 8,000"),
        (lambda: td.SearchIndex().fit([]), "no documents"),
        (lambda: td.SearchIndex().fit(["", "?"]), "no words"),
        (lambda: td.SearchIndex().fit(["the", "of"]), "only stop words"),
        (lambda: td.SearchIndex().fit(sp.eye_array(3)), "requires texts"),
        (lambda: td.SearchIndex().fit([{"id": 1, "text": "fox"}] * 2), "have the id '1'"),
        (lambda: td.SearchIndex().fit([{"id": "", "text": "fox"}]), "Document 1 has no id"),
        (lambda: td.SearchIndex().search("fox"), "call fit"),
        (lambda: build_small_index("bm25").fit(["fox"]).search(), "pass words, like or examples"),
        (lambda: build_small_index("bm25").fit(["fox"]).search(7), "must be a string"),
        (lambda: build_small_index("bm25").fit(["fox"]).search("fox", 0), "number of results"),
        (lambda: build_small_index("bm25").fit(["fox"]).run({"q": "fox"}, 0), "number of results"),
        (lambda: build_small_index("bm25").fit(["fox"]).search("fox", top=3), "no keyword 'top'"),
        (lambda: build_small_index("bm25").fit(["fox"]).run(["fox"]), "a mapping"),
        (lambda: build_small_index("bm25").fit(["fox"]).search(like="9"), "no document '9'"),
        (lambda: build_small_index("bm25").fit(["fox"]).interest("the"), "only stop words"),
        (lambda: td.SearchIndex.load(SAMPLES / "format-1.topicdice"), "not a search index"),
    ],
)
def test_rejects_invalid_arguments(call, message):
    with pytest.raises(td.InputError, match=message):
        call()


def test_reports_mismatched_judgments():
    index = build_small_index("bm25").fit(["red fox", "blue hen"])
    run = index.run({"a": "fox"})
    with pytest.raises(td.InputError, match="correct id column"):
        index.evaluate(run, {"a": {"d1": 1}})
    with pytest.warns(UserWarning, match="lacks 1 judged document"):
        assert index.evaluate(run, {"a": {"1": 1, "9": 1}}).map == 0.5
    with pytest.warns(UserWarning, match="1 of the judged queries"):
        assert index.evaluate(run, {"a": {"1": 1}, "b": {"2": 1}}).map == 1


@pytest.mark.parametrize("method", METHODS)
def test_allocates_no_dense_document_word_matrix(method):
    corpus = [f"own{n} also{n} group{n % 50}" for n in range(4000)]
    build_small_index(method).fit(corpus[:9])
    tracemalloc.start()
    build_small_index(method).fit(corpus).search(" ".join(corpus))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 8000 / 2  # half a byte per entry of the dense matrix


def test_loads_format_1_index():
    index = td.load(SAMPLES / "format-1-index.topicdice")
    assert set(get_hit_ids(index.search("batteries", 3))) == {"0007", "0012", "0015"}
    assert index.add([{"id": "new", "review": "A zebra ate my battery"}]).search("zebra")[0].id == "new"


@pytest.mark.parametrize(
    ("name", "corrupt_array"),
    [
        ("documents", lambda array: array + 1),
        ("documents", lambda array: array - 1),
        ("documents", lambda array: array[::-1]),
        ("bounds", lambda array: array[::-1]),
        ("bounds", lambda array: np.r_[array[:1], array[-1:] + 9, array[2:]]),
        ("bounds", lambda array: array[1:]),
        ("counts", lambda array: array * np.nan),
        ("counts", lambda array: -array),
        ("main_topics", lambda array: array + 1),
        ("main_topics", lambda array: array[:, :3]),
        ("shares", lambda array: array[1:]),
        ("shares", lambda array: array.astype(float)),
        ("words", lambda array: array + 1),
        ("words", lambda array: array[::-1]),
        ("sizes", lambda array: array + 1),
        ("roots", lambda array: array[:, 1:]),
    ],
)
def test_rejects_corrupt_index_arrays(name, corrupt_array, tmp_path):
    header, arrays = read_archive(SAMPLES / "format-1-index.topicdice")
    write_archive(tmp_path / "index", header, arrays | {name: corrupt_array(arrays[name])})
    for load in (td.load, td.SearchIndex.load):
        with pytest.raises(td.InputError, match=r"corrupt|damaged"):
            load(tmp_path / "index")


@pytest.mark.parametrize("method", ["blend", "lsa"])
@pytest.mark.parametrize("seed", [None, 2**40, np.random.default_rng(0)], ids=["none", "large", "generator"])
def test_accepts_every_random_state_type(texts, method, seed):
    assert build_small_index(method, random_state=seed).fit(texts).search("sea5")
