import json

import pytest

from topicdice import Vectorizer
from topicdice.text.locate import locate_words


def list_words(vectorizer, text):
    return sorted(vectorizer.get_feature_names_out()[vectorizer.transform([text]).indices])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The lamp is not working", "lamp not_working"),
        ("No refund; it doesn’t charge, and it never arrived", "never_arrived no_refund not_charge"),
        ("I didnt get a refund and CANNOT login", "not_login not_refund"),
        ("It isn't really very sturdy and I don't like it", "not_like not_sturdy"),
        ("No, refund it. Not only cheap", "cheap refund"),
        ("no table is notable", "no_table notable"),
    ],
)
def test_negator_is_joined_to_its_word(text, expected):
    assert list(Vectorizer().fit([text]).vocabulary_) == expected.split()


def test_contractions_and_inflections_share_a_column_after_saving():
    vectorizer = Vectorizer().fit(["not working", "still not working", "it doesn't work", "it works"])
    restored = Vectorizer.from_json(json.loads(json.dumps(vectorizer.to_json())))
    assert list_words(restored, "It won't even work") == ["not_working"]
    assert list_words(restored, "It works, or not") == ["working"]


def test_repeats_of_an_answer_count_and_a_rare_negation_is_the_plain_word():
    texts = [f"lamp {row} refund" for row in range(30)] + ["not working"] * 10 + ["no lamp"]
    vectorizer = Vectorizer().fit(texts)
    assert list(vectorizer.vocabulary_) == ["lamp", "not_working", "refund"]
    assert list_words(vectorizer, "no lamp") == ["lamp"]


def test_articles_retain_only_negations_that_are_frequent_for_their_word():
    text = "The treaty is signed. " * 50 + "There is no treaty. There is no doubt."
    assert set(Vectorizer().fit([text]).vocabulary_) == {"treaty", "signed", "no_doubt"}


def test_phrase_takes_precedence():
    texts = [f"no customer service, item{row % 7}x {row}" for row in range(20)]
    assert list_words(Vectorizer(phrases=True).fit(texts), "no customer service") == ["customer_service"]


@pytest.mark.parametrize("options", [{"phrases": False}, {"language": "de"}, {"terms": ["working"]}])
def test_options_that_disable_negation(options):
    assert "working" in Vectorizer(**options).fit(["not working"]).vocabulary_


def test_span_covers_the_negator_and_the_word():
    text = "It doesn't even charge today"
    vectorizer = Vectorizer().fit([text])
    (spans,) = locate_words([text], vectorizer.tokenizer_, vectorizer.lexicon_)
    assert [text[start:end] for start, end, _ in spans] == ["doesn't even charge", "today"]
