import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.svm import LinearSVC

import topicdice as td
from topicdice.tasks.classification import classify
from topicdice.tasks.labelling import fit_calibration_weights

SPORT_TEXTS = ["goal match team", "team coach goal", "match coach referee", "referee goal team"]
FINANCE_TEXTS = ["bank loan rate", "rate money bank", "loan money debt", "debt bank rate"]
TEXTS, LABELS = SPORT_TEXTS + FINANCE_TEXTS, ["sport"] * 4 + ["money"] * 4


@pytest.fixture(scope="module")
def synthetic_corpus():
    """1,500 documents of 16 tokens from four classes of 200 words each; 55% of the tokens are noise."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=1500)
    words = np.where(rng.random((1500, 16)) < 0.45, labels[:, None], rng.integers(4, size=(1500, 16))) * 200
    words += rng.integers(200, size=words.shape)
    return [[f"w{word}" for word in row] for row in words], labels


def test_unlabeled_documents_halve_the_error_rate(synthetic_corpus):
    texts, labels = synthetic_corpus
    result = classify(texts[:60], texts[60:], labels[:60])
    weights = TfidfTransformer().fit_transform(td.Vectorizer().fit_transform(texts))
    baseline_labels = LinearSVC().fit(weights[:60], labels[:60]).predict(weights[60:])
    assert (result.labels != labels[60:]).mean() < 0.5 * (baseline_labels != labels[60:]).mean()


def test_confidence_and_accuracy_are_calibrated(synthetic_corpus):
    texts, labels = synthetic_corpus
    rng = np.random.default_rng(1)
    labels = np.where(rng.random(1500) < 0.3, rng.integers(4, size=1500), labels)
    result = classify([text[:8] for text in texts[:500]], [text[:8] for text in texts[500:]], labels[:500])
    is_correct = result.labels == labels[500:]
    assert abs(result.accuracy - is_correct.mean()) < 0.06
    halves = np.array_split(np.argsort(result.confidences), 2)
    assert_allclose(
        [result.confidences[indices].mean() for indices in halves],
        [is_correct[indices].mean() for indices in halves],
        atol=0.07,
    )
    assert is_correct[halves[1]].mean() > is_correct[halves[0]].mean() + 0.1


def test_duplicates_do_not_inflate_scores_of_random_labels(synthetic_corpus):
    texts, labels = synthetic_corpus[0][:400], np.random.default_rng(2).integers(2, size=200).tolist()
    result = classify(texts[:200] * 3, texts[200:], labels * 3)
    assert result.accuracy < 0.6 and result.confidences.mean() < 0.6


def test_calibration_recovers_generating_weights():
    rng = np.random.default_rng(0)
    predictors = rng.normal(size=(4000, 3, 2))
    labels = (predictors @ [2, -0.5] + rng.gumbel(size=(4000, 3))).argmax(axis=1)
    assert_allclose(
        fit_calibration_weights(predictors, np.ones((4000, 3), bool), labels, [(0, 9, -9)] * 2), [2, -0.5], atol=0.1
    )


def test_stop_words_are_features():
    products = ["phone", "case", "cable", "screen", "charger", "battery", "box", "lamp"]
    texts = [f"the {product} is {word}good" for product in products for word in ("", "not ")]
    assert classify(texts[:12], texts[12:], [True, False] * 6).labels == [True, False] * 2


def test_classifies_chinese_text():
    sport_texts = ["球队赢得了比赛", "教练带领球队训练", "比赛中球员进球", "球员和教练庆祝进球"]
    finance_texts = ["银行提高贷款利率", "股票市场和利率", "银行投资股票", "贷款市场的投资"]
    result = classify(sport_texts + finance_texts, ["教练和球员看比赛", "银行的利率"], ["体育"] * 4 + ["财经"] * 4)
    assert result.labels == ["体育", "财经"]


def test_confidences_are_independent_of_thread_count(synthetic_corpus):
    texts, labels = synthetic_corpus
    first, second = (classify(texts[:50], texts[50:400], labels[:50], n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(first.confidences, second.confidences)


def test_merges_label_variants_and_warns_about_empty_texts_and_labels():
    labels = ["Sport", "sport ", "Sport", "Sport", "money", "money", "money", None]
    with pytest.warns(UserWarning) as warning_records:
        result = classify(pd.DataFrame({"text": TEXTS, "Kind": labels}), ["", "loan debt", "zzyzx", "coach"], "kind")
    assert result.to_frame().select("id", "label").rows() == [
        ("1", "Sport"),
        ("2", "money"),
        ("3", "Sport"),
        ("4", "Sport"),
    ]
    assert_allclose(result.confidences[[0, 2]], 4 / 7)
    assert "empty for 1 document" in str(warning_records[0].message) and "2 of 4 documents" in str(
        warning_records[1].message
    )
    assert [(row["examples"], row["assigned"]) for row in result.by_label] == [(4, 3), (3, 1)]


def test_predicts_label_with_single_example():
    result = classify([*TEXTS, "rain cloud wind"], ["wind and rain", "cloud wind", "bank"], [*LABELS, "weather"])
    assert result.labels == ["weather", "weather", "money"] and result.by_label[2]["recall"] == 0


def test_accepts_fold_without_in_vocabulary_words():
    assert classify(["goal team", "aa", "bb", "cc"], ["goal team wins"], list("xxyy")).labels == ["x"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((TEXTS, TEXTS, ["a"] * 8), "only the label 'a'"),
        ((TEXTS, TEXTS, list(range(8))), "different label for most"),
        ((TEXTS, TEXTS, [None] * 8), "empty"),
        ((TEXTS, TEXTS, LABELS[1:]), "8 texts and 7 labels"),
        ((TEXTS, TEXTS, "kind"), "add a column 'kind'"),
        (
            (pd.DataFrame({"text": TEXTS, "sort": LABELS}), TEXTS, "kind"),
            "no column 'kind'; set label to one of 'sort'",
        ),
        ((TEXTS, None, LABELS), "Every document .* has a label"),
        ((TEXTS, [], LABELS), "unlabelled has no documents"),
        ((["goal"] * 8, TEXTS, LABELS), "the same text"),
        ((["aa", "bb", "cc", "dd"], ["ee"], list("xxyy")), "word in common"),
        ((TEXTS * 200, TEXTS, [n // 2 for n in range(1600)]), "800 labels, and the limit is 500"),
    ],
)
def test_rejects_invalid_input(arguments, message):
    with pytest.raises(td.InputError, match=message):
        classify(*arguments)


@pytest.mark.parametrize(
    ("positive_label", "negative_label", "missing_marker"),
    [("1.0", "0", "#N/A"), ("sport", "none", "NA"), ("NA", "EU", "-"), ("+", "-", "?")],
)
def test_classifies_rows_with_missing_labels(positive_label, negative_label, missing_marker):
    table = pd.DataFrame(
        {
            "text": TEXTS,
            "label": [
                positive_label,
                positive_label.removesuffix(".0"),
                positive_label,
                missing_marker,
                negative_label,
                "",
                negative_label,
                negative_label,
            ],
        }
    )
    with pytest.warns(UserWarning, match="read as a missing label"):
        result = classify(table)
    assert result.ids == ["4", "6"] and result.labels == [positive_label.removesuffix(".0"), negative_label]
    assert [row["examples"] for row in result.by_label] == [3, 3]


def test_reads_titles_unless_text_is_specified_or_title_is_label_column():
    labeled_frame = pd.DataFrame({"title": TEXTS, "text": ["no more to say"] * 8, "label": LABELS})
    assert classify(labeled_frame, labeled_frame[::-1]).labels == LABELS[::-1]
    with pytest.raises(td.InputError, match="the same text"):
        classify(labeled_frame, labeled_frame, text="text")
    subject_frame = labeled_frame.drop(columns="title").rename(columns={"label": "Subject"})
    for label in ("subject", subject_frame["Subject"]):
        with pytest.raises(td.InputError, match="the same text"):
            classify(subject_frame, subject_frame, label)


@pytest.mark.parametrize(("input_label", "names"), [("", ["label"]), ("old", ["label", "label (2)"])])
def test_workbook_retains_nonempty_input_label_column(input_label, names, tmp_path):
    classify(TEXTS, pd.DataFrame({"text": ["goal team"], "label": [input_label]}), LABELS).write(
        tmp_path / "found.xlsx"
    )
    written_frame = pl.read_excel(tmp_path / "found.xlsx", engine="openpyxl")
    assert written_frame.columns == ["text", *names, "confidence"] and written_frame[names[-1]].to_list() == ["sport"]


@pytest.mark.parametrize("frame_library", ["pandas", "polars"])
def test_result_is_independent_of_transform_output_config(frame_library):
    with config_context(transform_output=frame_library):
        result = classify(TEXTS, TEXTS, LABELS)
    assert_array_equal(result.confidences, classify(TEXTS, TEXTS, LABELS).confidences)


def test_accepts_integer_label_column_name():
    assert classify(pd.DataFrame({"text": TEXTS, 0: LABELS}), ["a late goal"], 0).labels == ["sport"]


def test_rejects_third_party_vectorizer():
    with pytest.raises(td.InputError, match="not a CountVectorizer"):
        classify(TEXTS, TEXTS, LABELS, vectorizer=CountVectorizer())
