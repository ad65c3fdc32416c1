import numpy as np
import pytest

import topicdice as td
from topicdice.text.locate import locate_words

TEXTS = [
    "Climate change, they start to say: the CLIMATE  change in art. Batteries; a battery's café",
    "The climate. Change the batteries at www.example.com/start or the Café: machine learning, c++ and e-mail",
    "我們用ＧＰＵ訓練主題模型，模型不太好。😀 训练 gpu",
    "",
]


@pytest.mark.parametrize(
    "settings", [{}, {"raw": True}, {"pre_split": True}, {"terms": ["machine learning", "主题模型"]}]
)
def test_located_words_match_the_counts(settings):
    vectorizer = td.Vectorizer(min_df=1, max_df=1.0, **settings).fit(TEXTS)
    counts = vectorizer.transform(TEXTS).toarray()
    for spans, row in zip(locate_words(TEXTS, vectorizer.tokenizer_, vectorizer.lexicon_), counts, strict=True):
        located_counts = np.bincount([column for *_, column in spans], minlength=len(row))
        assert {vectorizer.lexicon_.words[column] for column in np.flatnonzero(located_counts != row)} <= {"不好"}
        assert sorted(offsets := [offset for span in spans for offset in span[:2]]) == offsets


def test_spans_cover_phrases_merged_forms_and_both_chinese_scripts():
    rng, words = np.random.default_rng(0), [f"word{start}{end}" for start in "abcdefghij" for end in "klmnopqrtu"]
    filler = [" ".join(rng.choice(words, 30)) + " climate change" for _ in range(200)]
    vectorizer = td.Vectorizer(min_df=1, max_df=1.0, phrases=True, language="en").fit(TEXTS + filler)
    spans_by_text = locate_words(TEXTS, vectorizer.tokenizer_, vectorizer.lexicon_)
    first, second, third, _ = (
        {text[start:end]: column for start, end, column in spans}
        for text, spans in zip(TEXTS, spans_by_text, strict=True)
    )
    assert first["Climate change"] == first["CLIMATE  change"] == vectorizer.vocabulary_["climate_change"]
    assert first["Batteries"] == first["battery"] and {"climate", "Change"} <= second.keys()
    assert [TEXTS[0].index(" art") + 1, TEXTS[0].index(" art") + 4, first["art"]] in spans_by_text[0].tolist()
    assert third["訓練"] == third["训练"] and third["ＧＰＵ"] == third["gpu"]
