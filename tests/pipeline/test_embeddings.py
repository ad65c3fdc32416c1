"""Embeddings through fit, transform, refresh, the report and settings.json."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import normalized_mutual_info_score

import topicdice as td
from topicdice.cli import main

MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LABELS = np.arange(90) % 3
VECTORS = np.eye(8)[LABELS] + np.random.default_rng(0).normal(0, 0.1, (90, 8))

pytestmark = pytest.mark.filterwarnings("ignore:.*topics are flagged")


@pytest.fixture(scope="module")
def texts(text_factory):
    """One theme, with repeats, so that only the vectors separate the texts."""
    return text_factory("fruit", n=80) + text_factory("fruit", n=80)[:10]


@pytest.fixture(scope="module")
def model(texts):
    return td.TopicModel(td.GraphMixture(3, random_state=0), embeddings=VECTORS).fit(texts)


def test_vectors_determine_topics_in_fit_transform_and_refresh(model, texts):
    assert normalized_mutual_info_score(LABELS, model.doc_topic_.argmax(axis=1)) > 0.95
    assert_array_equal(model.transform(texts), model.doc_topic_)
    assert_array_equal(model.transform(texts[::-1], embeddings=VECTORS[::-1]), model.doc_topic_[::-1])
    refreshed = model.refresh(texts[:9], embeddings=VECTORS[:9])
    assert_array_equal(refreshed.transform(texts, embeddings=VECTORS).argmax(axis=1), model.doc_topic_.argmax(axis=1))


def test_report_of_new_data_uses_its_vectors(model, texts):
    page = model.report(None, texts, embeddings=np.tile(VECTORS[0], (90, 1)))
    assert "also used an embedding" in page and page != model.report(None, texts, embeddings=VECTORS)


def test_commands_reproduce_documents_csv_from_a_vector_file(texts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    np.save("vectors.npy", VECTORS)
    assert main(["fit", "texts.txt", "--topics", "3", "--embeddings", "vectors.npy", "--out", "first"]) == 0
    assert main(["fit", "--settings", "first", "--out", "second"]) == 0
    assert main(["transform", "first", "texts.txt", "--embeddings", "vectors.npy", "--out", "new.csv"]) == 0
    assert (tmp_path / "new.csv").read_bytes() == (tmp_path / "first" / "documents.csv").read_bytes()
    for name in ("model.topicdice", "documents.csv", "settings.json"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()
    assert main(["transform", "first", "texts.txt", "--out", "other.csv"]) == 2
    assert "pass them as --embeddings" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "fit_options", "message"),
    [
        ({"embeddings": VECTORS[:50]}, {}, "50 rows, but the input has 90 documents"),
        ({"embeddings": np.vstack([VECTORS] * 2)}, {}, "180 rows, but the input has 90 documents"),
        ({"embeddings": VECTORS * np.nan}, {}, "NaN"),
        ({"estimator": td.LDA(3)}, {}, "LDA does not use embeddings"),
        ({"split": 5}, {}, "split models passages"),
        ({}, {"memory": "4GB"}, "require the corpus in memory"),
    ],
)
def test_rejects_unusable_embeddings(texts, parameters, fit_options, message):
    with pytest.raises(td.InputError, match=message):
        td.TopicModel(**{"embeddings": VECTORS} | parameters).fit(texts, **fit_options)


def test_new_documents_require_their_vectors(model, texts):
    for method in (model.transform, model.refresh):
        with pytest.raises(td.InputError, match="supplied vectors"):
            method(texts[5:])


@pytest.mark.embeddings
def test_one_theme_in_english_and_chinese_is_one_topic(embedding_model, tmp_path):
    themes = [
        (["The battery", "The phone's battery", "The charge"], ["drains too fast", "dies in hours", "does not last"]),
        (["The parcel", "The delivery", "The courier"], ["arrived late", "was delayed for days", "never arrived"]),
        (["The soup", "The dish", "The noodles"], ["tasted delicious", "tasted too salty", "tasted fresh"]),
        (["电池", "手机电池", "电量"], ["消耗太快", "几个小时就没电", "不耐用"]),
        (["包裹", "快递", "快递员"], ["送到得很晚", "延误了好几天", "一直没有送到"]),
        (["这碗汤", "这道菜", "面条"], ["味道很好吃", "味道太咸", "吃起来很新鲜"]),
    ]
    texts = [" ".join(words) for theme in themes for words in product(*theme)]
    labels = [*np.repeat(np.arange(6) % 3, 9), 3, 3, 3, 3]
    texts += ["n/a", "see above", "no comment", "无"]
    with pytest.warns(UserWarning, match="No known words"):
        model = td.TopicModel(td.GraphMixture(4, random_state=0), embeddings=MULTILINGUAL_MODEL).fit(texts)
        model.save(tmp_path / "model.topicdice")
        assert_array_equal(td.load(tmp_path / "model.topicdice").transform(texts), model.doc_topic_)
    assert normalized_mutual_info_score(labels, model.doc_topic_.argmax(axis=1)) == pytest.approx(1)
    assert model.refresh(texts[:9]).settings_.encoder == MULTILINGUAL_MODEL
