import pytest

from topicdice import InputError
from topicdice.runtime.thread_pool import ThreadPool
from topicdice.text.terms import TermCounter


def learn_terms(*documents, language="auto", pre_split=False):
    return TermCounter.learn_terms(documents, language, pre_split, ThreadPool(1))[0]


def is_match(terms, query):
    new_terms = {}
    return terms.count_documents([query], new_terms, ThreadPool(1)).nnz > 0 and not new_terms


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("The batteries were charging", "BATTERY charged"),
        ("Error 404 in a time-sharing system", "404 shared time"),
        ("<p>Salt &amp; pepper</p>", "peppers"),
        ("我们用GPU训练主题模型。", "gpu 主題模型"),
        ("他在圖書館看書", "图书"),
        ("他在图书馆看书", "圖書館"),
        ("Die Häuser sind nicht mehr in der Stadt", "Haus"),
    ],
)
def test_query_matches_other_forms_of_a_word(text, query):
    assert is_match(learn_terms(text), query)


def test_excludes_markup_and_the_stop_words_of_the_language():
    assert list(learn_terms("<b>The</b> state-of-the-art foxes").columns) == ["state", "art", "fox"]
    assert list(learn_terms("The foxes", language="none").columns) == ["the", "foxes"]


def test_counts_repeated_terms_and_appends_new_columns():
    terms, new_terms = learn_terms("fox hen"), {}
    assert terms.count_documents(["owl foxes fox-hole", "owls"], new_terms, ThreadPool(1)).toarray().tolist() == [
        [2, 0, 1, 1],
        [0, 0, 1, 0],
    ]
    assert (new_terms, len(terms.columns)) == ({"owl": 2, "hole": 3}, 2)


def test_unspaced_script_requires_pre_split_input(without_segmenters):
    with pytest.raises(InputError, match="pre_split"):
        learn_terms("これはとてもおいしいですね")
    for terms in (
        learn_terms("とても おいしい New_York", pre_split=True),
        learn_terms(("とても", "おいしい", "New York")),
    ):
        assert is_match(terms, "おいしい とても")


def test_terms_round_trip_through_json():
    terms = learn_terms("Die Häuser sind nicht mehr in der Stadt")
    assert is_match(TermCounter.from_json(terms.to_json()), "der Haus")
