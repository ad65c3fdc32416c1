import csv
import json
import multiprocessing
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.model_selection import GridSearchCV

import topicdice as td
from topicdice.io.readers import documents
from topicdice.text import vectorizer

pytestmark = pytest.mark.filterwarnings("ignore:No known words")

SAMPLES = Path(__file__).parents[1] / "samples"
TOPIC_WORDS = [
    ["battery", "charger", "cable", "voltage", "socket", "plug"],
    ["courier", "parcel", "delivery", "depot", "van", "doorstep"],
    ["电影", "导演", "演员", "剧情", "票房", "观众"],
]


def generate_texts(document_count, seed=0):
    rng = np.random.default_rng(seed)
    return ["，".join(rng.choice(TOPIC_WORDS[row % 3], 12)) for row in range(document_count)]


def fit_model(data, topic_count=3, split=None, **read_options):
    return td.TopicModel(td.LDA(topic_count, random_state=0), split=split).fit(data, **read_options)


@pytest.fixture(scope="module")
def model():
    return fit_model(generate_texts(60))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("estimator", [td.LDA, td.PLSA, LatentDirichletAllocation])
def test_recovers_planted_topics_with_consistent_indices(estimator):
    unfitted_estimator = estimator(3, random_state=1)
    model = td.TopicModel(unfitted_estimator).fit(generate_texts(60))
    assert sorted(map(sorted, model.top_words(6))) == sorted(map(sorted, TOPIC_WORDS))
    assert not hasattr(unfitted_estimator, "components_")
    for topic, words in enumerate(model.top_words(6)):
        assert model.components_[topic].argmax() == model.vocabulary_[words[0]]
        assert model.transform([" ".join(words)]).argmax() == topic
        assert model.topics_.names[topic] == ", ".join(words[:3])
    assert_allclose(model.topics_.shares, 1 / 3, atol=0.02)


def test_empty_documents_get_prior_mean_and_one_warning():
    model = td.TopicModel(td.LDA(2, doc_topic_prior=0.5, random_state=0))
    with pytest.warns(UserWarning, match="2 of 4 documents") as warning_records:
        model.fit(["red fox", "", "the of", "blue fox"])
    assert len(warning_records) == 1
    assert model.doc_topic_.shape == (4, 2)
    assert_allclose(model.doc_topic_[1:3], 0.5)

    results = model.assign(["fox zzyzx", "zzyzx", "fox"])
    assert (results.tokens.tolist(), results.unknown.tolist()) == ([1, 0, 1], [1, 1, 0])
    assert_allclose(results.doc_topic[:2], [results.doc_topic[2], [0.5, 0.5]])
    with pytest.raises(ValueError, match="No words are left"):
        model.fit(["", "the of"])


def test_training_rows_equal_transform_in_any_order_and_in_batches(model, monkeypatch):
    monkeypatch.setattr(documents, "BATCH_ROWS", 7)
    assert_allclose(model.transform(generate_texts(60)[::-1])[::-1], model.doc_topic_, atol=1e-12)
    assert model.transform([]).shape == (0, 3)


def test_duplicate_long_texts_count_once_and_retain_output_rows():
    texts = [*generate_texts(60), " ".join(generate_texts(10))]
    model, model_with_duplicates = fit_model(texts), fit_model([*texts, *[texts[60]] * 500])
    assert_array_equal(model_with_duplicates.components_, model.components_)
    assert_array_equal(model_with_duplicates.doc_topic_[61:], np.tile(model.doc_topic_[60], (500, 1)))
    assert "561 documents: 0 empty, 500 exact repeats of long texts (counted once)." in str(
        model_with_duplicates.summary_
    )
    assert td.TopicModel(td.LDA(1), td.Vectorizer(raw=True)).fit(["fox", "fox"]).summary_.repeats == 0


def test_top_documents_sort_by_proportion_then_row_and_exclude_empty_texts():
    model = td.TopicModel(td.LDA(2, doc_topic_prior=0.1, topic_word_prior=0.01, random_state=0))
    model.fit(["", "Fox, fox & owl!", "ship sail", "the", "Fox, fox & owl!"])
    topic = model.doc_topic_[1].argmax()
    top_documents = model.top_documents(topic=topic)
    assert [(document.row, document.copies) for document in top_documents] == [(1, 2), (2, 1)]
    assert top_documents[0] == (1, "2", model.doc_topic_[1, topic], "Fox, fox & owl!")
    with pytest.raises(td.InputError, match="from 0 to 1"):
        model.top_documents(2)


def test_long_document_is_not_truncated():
    model = fit_model([*generate_texts(100), "battery charger, " * 500_000])
    assert model.results_.tokens[-1] in (500_000, 1_000_000)  # each pair is one phrase token or two word tokens
    assert_allclose(model.doc_topic_.sum(axis=1), 1)


def test_passage_rows_aggregate_to_documents_by_token_count(tmp_path, monkeypatch):
    lines = generate_texts(60)
    texts = [f"<p>{lines[row]} {lines[row + 3]}</p><p>{lines[row + 1]}</p>" for row in range(0, 54, 3)] + [""]
    model = fit_model(texts, split="paragraphs")
    passages = model.results_.passages
    assert (passages.numbers[:3].tolist(), passages.tokens[:2].tolist()) == ([1, 2, 1], [24, 12])
    assert_allclose(model.doc_topic_[0], (2 * passages.doc_topic[0] + passages.doc_topic[1]) / 3)
    assert_allclose(model.doc_topic_.sum(axis=1), 1)

    model.write(tmp_path)
    monkeypatch.setattr(documents, "BATCH_ROWS", 5)
    loaded = td.load(tmp_path / "model.topicdice")
    assert_array_equal(loaded.assign(texts).passages.rows, passages.rows)
    loaded.write_transform(texts, tmp_path / "new.csv")
    assert read_rows(tmp_path / "new.csv") == read_rows(tmp_path / "documents.csv")
    assert read_rows(tmp_path / "new-passages.csv") == read_rows(tmp_path / "passages.csv")
    assert len(read_rows(tmp_path / "passages.csv")) == 37


def test_counts_are_fitted_and_new_counts_are_matched_by_word(model):
    counts, words = model.vectorizer_.transform(generate_texts(60)), list(model.vocabulary_)
    count_model = fit_model(counts, vocabulary=words)
    assert_array_equal(count_model.components_, model.components_)
    assert_allclose(count_model.transform(generate_texts(3)), model.doc_topic_[:3])
    results = model.assign(counts[:, ::-1], vocabulary=["zzyzx", *words[-2::-1]])
    assert results.unknown.sum() == counts[:, -1].sum()
    assert_allclose(results.doc_topic[0], model.doc_topic_[0])
    with pytest.raises(ValueError, match=r"17 columns .* 18 words"):
        model.transform(counts[:, 1:])


def test_loaded_model_reuses_training_read_options(tmp_path):
    frame = pd.DataFrame({"key": ["a", "b", "c"], "pros": generate_texts(3), "cons": generate_texts(3, seed=1)})
    fit_model(frame, text="cons", id="key").save(tmp_path / "model")
    frame.rename(columns=str.upper).to_csv(tmp_path / "new.csv")
    model = td.load(tmp_path / "model")
    results = model.assign(tmp_path / "new.csv")
    assert results.ids == ["a", "b", "c"]
    assert_array_equal(results.doc_topic, model.transform(frame["cons"]))
    with pytest.warns(UserWarning, match="lacks 'cons'"):
        model.transform(frame[["pros"]])


def test_list_of_paths_is_read_as_one_corpus():
    assert len(fit_model([str(SAMPLES / "reviews.csv")] * 2).doc_topic_) == 20


def test_renamed_model_file_returns_same_results_in_subprocess(model, tmp_path):
    model.save(tmp_path / "a")
    (tmp_path / "a").rename(tmp_path / "模型")
    script = (
        "import json, sys, topicdice as td; model = td.load(sys.argv[1]); texts = json.loads(sys.argv[2]);"
        "print(json.dumps([model.transform(texts).tolist(), model.perplexity(texts), model.top_words()]))"
    )
    texts = [*generate_texts(6, seed=2), "電影導演"]
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "模型", json.dumps(texts)])
    assert json.loads(output) == [model.transform(texts).tolist(), model.perplexity(texts), model.top_words()]


def test_saved_model_uses_stored_tokenizer_rules_and_contains_no_documents(model, tmp_path, monkeypatch):
    model.save(tmp_path / "a")
    monkeypatch.delattr(vectorizer, "build_rules")
    loaded = td.load(tmp_path / "a")
    assert_array_equal(loaded.transform(generate_texts(60)), model.doc_topic_)
    assert loaded.estimator.get_params() == model.estimator.get_params()
    loaded.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not any("doc_topic_.npy" in name for name in zipfile.ZipFile(tmp_path / "a").namelist())
    with pytest.raises(td.InputError, match="holds no documents"):
        loaded.top_documents(0)


def test_load_reads_estimator_archive(model, tmp_path):
    model.estimator_.save(tmp_path / "a")
    assert_array_equal(td.load(tmp_path / "a").components_, model.components_)


@pytest.mark.parametrize(
    "mutate_header",
    [
        lambda header: header.pop("vectorizer"),
        lambda header: header["names"].pop(),
        lambda header: header["vectorizer"]["lexicon"]["words"].pop(),
        lambda header: header["vectorizer"]["lexicon"].update(merges={"a": "missing"}),
        lambda header: header["vectorizer"]["rules"].update(words="(unclosed"),
        lambda header: header["vectorizer"]["rules"].update(folds=["ab", "c"]),
        lambda header: header["estimator"].update({"class": "Popen"}),
        lambda header: header.update(split=-1),
    ],
)
def test_rejects_archive_with_inconsistent_header(model, tmp_path, mutate_header):
    model.save(tmp_path / "good")
    with (
        zipfile.ZipFile(tmp_path / "good") as valid_archive,
        zipfile.ZipFile(tmp_path / "bad", "w") as corrupted_archive,
    ):
        mutate_header(header := json.loads(valid_archive.read("header.json")))
        for name in valid_archive.namelist():
            corrupted_archive.writestr(name, json.dumps(header) if name == "header.json" else valid_archive.read(name))
    with pytest.raises(td.InputError, match="bad"):
        td.load(tmp_path / "bad")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_transform_in_forked_process_matches_parent(model):
    texts = generate_texts(30) * 2 + ["battery 电影，" * 200_000]
    expected = model.set_threads(2).transform(texts)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(model.transform, [texts]).get(60), expected)


def test_model_supports_pickle_and_grid_search(model):
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(generate_texts(3)), model.doc_topic_[:3])
    search = GridSearchCV(td.TopicModel(td.LDA(random_state=0)), {"estimator__n_components": [1, 3]}, cv=2)
    assert search.fit(generate_texts(60)).best_params_ == {"estimator__n_components": 3}


def test_invalid_arguments_raise_input_error(model):
    with pytest.raises(td.InputError, match="put it in a list"):
        model.transform("a single text")
    with pytest.raises(td.InputError, match="such as LDA"):
        td.TopicModel(20).fit(["fox"])
    with pytest.raises(td.InputError, match="split must be"):
        fit_model(["fox"], split="pages")


def test_format_1_model_loads_and_preserves_tokenization():
    model = td.load(SAMPLES / "format-1.topicdice")
    text = "<b>Batteries</b> & chargers: FAST delivery, sharp colours at www.example.org 電腦 zzyzx"
    counts = model.vectorizer_.transform([text])
    matched_words = set(model.vectorizer_.get_feature_names_out()[counts.indices])
    assert matched_words == {"battery", "charger", "fast_delivery", "sharp_colours", "电脑"}
    assert model.assign([text]).unknown.tolist() == [1]
    top_words = [words[0] for words in model.top_words()]
    assert model.transform(top_words).argmax(axis=1).tolist() == [0, 1, 2]


BOW_CORPUS, BOW_VOCABULARY = [[(0, 2), (1, 1)], [(1, 1), (2, 3)], [(2, 1), (3, 2)]], ["fox", "owl", "hen", "elk"]


def test_bag_of_words_column_count_is_inferred():
    model = fit_model(BOW_CORPUS, 2, vocabulary=BOW_VOCABULARY)
    assert_array_equal(model.transform(BOW_CORPUS[:1]), model.doc_topic_[:1])
    with pytest.raises(td.InputError, match="10 columns"):
        model.transform([[(9, 1)]])


def test_numeric_dataframe_is_read_as_counts():
    frame = pd.DataFrame([[2, 1, 0, 0], [0, 1, 3, 0], [0, 0, 1, 2]], columns=BOW_VOCABULARY)
    model = fit_model(frame, 2)
    assert model.top_words(4) == fit_model(BOW_CORPUS, 2, vocabulary=BOW_VOCABULARY).top_words(4)
    assert_allclose(model.transform(frame[BOW_VOCABULARY[::-1]]), model.doc_topic_)


def test_rejects_inapplicable_options():
    for name, value in {"stop_words": ["fox"], "min_df": 2, "max_features": 3}.items():
        with pytest.raises(td.InputError, match=f"omit {name},"):
            td.TopicModel(td.LDA(2), td.Vectorizer(**{name: value})).fit(BOW_CORPUS)
    with pytest.raises(td.InputError, match=r"(?<!-)\btext\b"):
        fit_model(BOW_CORPUS, text="review")
    with pytest.raises(td.InputError, match="no keyword 'column'; use text"):
        fit_model(generate_texts(9), column="review")


def test_nmf_proportions_sum_to_one():
    model = td.TopicModel(NMF(3, random_state=0, max_iter=2000)).fit(generate_texts(30))
    assert_allclose(np.vstack([model.doc_topic_, model.transform(["battery", ""])]).sum(axis=1), 1, rtol=1e-6)
    assert sum(topic["share"] for topic in model.evaluate(generate_texts(30)).topics) == pytest.approx(1)


def test_plsa_generate_raises_input_error():
    with pytest.raises(td.InputError, match="no generative model of new documents"):
        td.TopicModel(td.PLSA(3, random_state=0)).fit(generate_texts(30)).generate(2)


def test_warns_if_topic_count_exceeds_document_count():
    with pytest.warns(UserWarning, match=r"more topics \(5\) than distinct documents \(3\)"):
        fit_model(generate_texts(3) * 4, 5)


def test_summary_lists_words_removed_by_max_df(text_factory):
    texts = [f"Phone. {text}" for text in text_factory("fruit", "tools", "birds")]
    model = td.TopicModel(td.LDA(3), td.Vectorizer(max_df=0.7)).fit(texts)
    assert "too common (see max_df): 'phone'." in str(model.summary_)
