import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from topicdice import InputError, Vectorizer

SYNTHETIC_WORDS = [f"{a}{b}{c}o" for a in "bdfgkmnp" for b in ("ar", "el", "ix", "um", "oz") for c in "bdfgkmnptv"]


def build_corpus(size=400, length=40):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(SYNTHETIC_WORDS, length)) for _ in range(size)]


def build_planted_corpus():
    texts = build_corpus()
    for row in range(0, 400, 5):
        texts[row] = f"Climate change: the batteries, 電腦 {texts[row]} battery; climate change. Red, fox"
    return texts


def test_small_corpus_retains_all_words_and_empty_rows():
    vectorizer = Vectorizer()
    counts = vectorizer.fit_transform(["red fox", "", "the of", "blue fox", None, float("nan")])
    assert list(vectorizer.get_feature_names_out()) == ["blue", "fox", "red"]
    assert counts.toarray().tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 0], [1, 1, 0], [0, 0, 0], [0, 0, 0]]


def test_unknown_words_are_counted_but_stop_words_and_numbers_are_not():
    counts, unknown_counts = Vectorizer().fit(["red fox"]).count_documents(["fox zzyzx", "zzyzx zzyzx", "the 12 x 了"])
    assert (counts.sum(axis=1).A1.tolist(), unknown_counts.tolist()) == ([1, 0, 0], [1, 2, 0])


def test_raw_counts_match_countvectorizer():
    reference, vectorizer = CountVectorizer(), Vectorizer(raw=True)
    assert (reference.fit_transform(build_corpus()) != vectorizer.fit_transform(build_corpus())).nnz == 0
    assert reference.vocabulary_ == vectorizer.vocabulary_


def test_fit_transform_equals_transform_after_serialization_and_for_any_thread_count():
    texts = build_planted_corpus() + build_planted_corpus()[:7]
    vectorizer = Vectorizer(n_jobs=1, terms=["red, fox"], stop_words={"barbo"})
    counts = vectorizer.fit_transform(texts)
    restored = Vectorizer.from_json(json.loads(json.dumps(vectorizer.to_json())))
    for other in (
        vectorizer,
        restored,
        pickle.loads(pickle.dumps(vectorizer)),
        clone(vectorizer).set_params(n_jobs=3).fit(texts),
    ):
        assert (other.transform(texts) != counts).nnz == 0
    assert (vectorizer.transform(texts[5:6]) != counts[5]).nnz == 0


def test_phrases_are_learned_but_never_across_punctuation():
    vectorizer = Vectorizer().fit(build_planted_corpus())
    assert [word for word in vectorizer.vocabulary_ if "_" in word] == ["climate_change"]
    column = vectorizer.vocabulary_["climate_change"]
    rows = vectorizer.transform(["CLIMATE\nchange", "climate. Change", "climate of change", "climate 5 change"])
    assert rows[:, column].toarray().ravel().tolist() == [1, 0, 0, 0]
    assert "climate_change" not in Vectorizer(phrases=False).fit(build_planted_corpus()).vocabulary_


def test_phrases_are_opt_in_for_small_and_chinese_corpora():
    small = [f"red fox {word}" for word in SYNTHETIC_WORDS[:10]]
    chinese = [f"{text} 主题模型" if row % 9 == 0 else text for row, text in enumerate(build_corpus())]
    for texts, phrase in ((small, "red_fox"), (chinese, "主题_模型")):
        assert phrase not in Vectorizer().fit(texts).vocabulary_
        assert phrase in Vectorizer(phrases=True).fit(texts).vocabulary_


def test_merges_only_inflections_under_the_most_frequent_spelling():
    text = "batteries batteries battery e-mail email email universe university united units worse wrong aid aids"
    vectorizer = Vectorizer().fit([text])
    assert set(vectorizer.vocabulary_) == set(text.split()) - {"battery", "e-mail"}
    assert vectorizer.transform(["Battery"])[0, vectorizer.vocabulary_["batteries"]] == 1
    assert "battery" in Vectorizer(merge_forms=False).fit([text]).vocabulary_


def test_custom_stop_words_cover_inflections_scripts_and_phrases():
    stop_words = ["Battery", "电脑", "climate_change", "Red, Fox"]
    words = Vectorizer(stop_words=stop_words).fit(build_planted_corpus()).vocabulary_
    assert set(words) == set(SYNTHETIC_WORDS)


def test_drops_rare_words_and_retains_frequent_words_in_30_documents():
    texts = [f"ubiquitous {text} once{chr(97 + row % 26)}{row}x" for row, text in enumerate(build_corpus(30))]
    words = set(Vectorizer().fit(texts).vocabulary_)
    assert len(words) > 200 and words - set(SYNTHETIC_WORDS) == {"ubiquitous"}
    assert "oncea0x" in Vectorizer(min_df=1).fit(texts).vocabulary_
    assert "ubiquitous" not in Vectorizer(max_df=0.7).fit(texts).vocabulary_


def test_near_duplicate_documents_retain_their_words():
    assert {"gpu", "训练", "模型"} <= set(
        Vectorizer().fit([f"我们用GPU训练主题模型{n}。" for n in range(60)]).vocabulary_
    )


def test_frequency_limits_accept_counts_and_proportions():
    texts = ["fox owl elk", "fox owl", "fox bat bat bat bat", *["fox yak" + " the" * 50] * 10]
    assert list(Vectorizer(min_df=2).fit(texts).vocabulary_) == ["fox", "owl"]
    assert list(Vectorizer(min_df=0.5, max_df=0.9).fit(texts).vocabulary_) == ["owl"]
    assert list(Vectorizer(max_features=2).fit(texts).vocabulary_) == ["bat", "fox"]


def test_drops_signature_words():
    texts = [f"{text}.\n Newswire" if row % 3 == 0 else text for row, text in enumerate(build_corpus())]
    assert "newswire" in Vectorizer().fit(texts).stop_words_
    assert "newswire" in Vectorizer().fit([text.replace(".", "") for text in texts]).vocabulary_


def test_token_lists_are_normalized_like_the_training_texts():
    vectorizer = Vectorizer(terms=["new york"]).fit(["Red fox in New York, 电脑"])
    assert list(vectorizer.vocabulary_) == ["fox", "new_york", "red", "电脑"]
    counts = vectorizer.count_documents([("Red", "Fox", "ＦＯＸ", "fox", "The", "New York", "電腦", "Owl", " ")])
    assert counts.matrix.toarray().tolist() == [[3, 1, 1, 1]]
    assert counts.unknown.tolist() == [1]


def test_tokens_retain_the_case_of_a_provided_vocabulary():
    assert Vectorizer().set_vocabulary(["US", "us", "fox"]).transform(
        [["US", "US", "us", "Fox"]]
    ).toarray().tolist() == [[2, 1, 1]]


def test_auto_is_case_insensitive():
    assert Vectorizer(language="AUTO").fit(["电脑，价格"]).language_ == "zh"


def test_token_lists_are_not_normalized():
    vectorizer = Vectorizer()
    counts = vectorizer.fit_transform([["The", "New York", "the", "1"], [], ("猫", "ねこ", "The")])
    assert list(vectorizer.vocabulary_) == ["1", "New York", "The", "the", "ねこ", "猫"]
    assert counts.sum(axis=1).A1.tolist() == [4, 0, 3]
    assert list(Vectorizer(pre_split=True).fit(["猫 が 食べる"]).vocabulary_) == ["が", "猫", "食べる"]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "The war was not over, and they did not die in it", {"war", "not_die"}),
        ("en", "battery screen charger delivery", {"battery", "screen", "charger", "delivery"}),
        ("de", "Der Akku ist nicht gut und die Lieferung war sehr spät", {"akku", "gut", "lieferung", "spät"}),
        ("fr", "La batterie est bonne mais je n'aime pas l'écran du tout", {"batterie", "bonne", "aime", "écran"}),
        (
            "es",
            "La batería es muy buena pero el envío fue lento y no hay caja",
            {"batería", "buena", "envío", "lento", "caja"},
        ),
        ("it", "La batteria non è buona e gli schermi sono troppo scuri", {"batteria", "buona", "schermi", "scuri"}),
        ("pt", "A bateria não é boa e os preços são muito altos para mim", {"bateria", "boa", "preços", "altos"}),
        ("nl", "De batterij is niet goed en het scherm is ook te donker", {"batterij", "goed", "scherm", "donker"}),
        ("ru", "Это очень хороший телефон, но он не для меня", {"хороший", "телефон"}),
        (
            "sv",
            "Batteriet är inte dåligt och jag har en skärm som det lyser av",
            {"batteriet", "dåligt", "skärm", "lyser"},
        ),
        ("pl", "Bateria nie jest zła, ale ekran się psuje oraz że tak", {"bateria", "zła", "ekran", "psuje"}),
        ("zh", "这个电池的质量是不好的 the battery", {"电池", "质量", "不好", "battery"}),
    ],
)
def test_detects_the_language_and_drops_only_its_function_words(language, text, expected):
    vectorizer = Vectorizer(merge_forms=False).fit([text])
    assert (vectorizer.language_, set(vectorizer.vocabulary_)) == (language, expected)


def test_explicit_language_overrides_detection():
    assert set(Vectorizer(language="German").fit(["die war fox"]).vocabulary_) == {"fox"}
    assert set(Vectorizer(language="none").fit(["the fox"]).vocabulary_) == {"the", "fox"}


def test_stray_runs_of_an_unsegmented_script_are_not_words(without_segmenters):
    assert set(Vectorizer(min_df=1).fit([*build_corpus(10), "ありがとう แบตเตอรี่"]).vocabulary_) <= set(SYNTHETIC_WORDS)


@pytest.mark.parametrize("build_container", [pd.Series, pl.Series, iter, lambda texts: np.array(texts, object)])
def test_accepts_series_arrays_and_iterators(build_container):
    assert Vectorizer().fit_transform(build_container(["red fox", None, "fox"])).toarray().tolist() == [
        [1, 1],
        [0, 0],
        [1, 0],
    ]


@pytest.mark.parametrize(
    ("options", "texts", "message"),
    [
        ({}, "one text", "put a single text in a list"),
        ({}, [], "no documents"),
        ({}, ["", "the of"], "No words are left"),
        ({}, ["fox", ["owl"]], "mix texts and token lists"),
        ({}, [[1, 2]], "index 0"),
        ({}, ["fox", b"owl"], "index 1 is a bytes"),
        ({"language": "elvish"}, ["fox"], "not known"),
        ({"min_df": 1.5}, ["fox"], "min_df"),
        ({"max_features": 0}, ["fox"], "max_features"),
        ({"stop_words": "fox"}, ["fox"], "list of strings"),
        ({"n_jobs": 0}, ["fox"], "n_jobs"),
    ],
)
def test_rejects_invalid_input_and_parameters(options, texts, message):
    with pytest.raises(InputError, match=message):
        Vectorizer(**options).fit(texts)


def test_supports_grid_search():
    texts = [f"{'fox owl' if row % 2 else 'ship sail'} {word}" for row, word in enumerate(SYNTHETIC_WORDS[:30])]
    grid = {"vectorizer__stop_words": [["fox", "owl", "ship", "sail"], None]}
    search = GridSearchCV(make_pipeline(Vectorizer(), MultinomialNB()), grid, cv=3).fit(texts, np.arange(30) % 2)
    assert (search.best_params_, search.best_score_) == ({"vectorizer__stop_words": None}, 1)
