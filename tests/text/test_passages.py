import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topicdice.text.passages import split_passages

PARAGRAPHS = [
    "The harbour was quiet that morning, and the boats lay still at their ropes while the crews slept on. " * 3 + "So.",
    "Later a wind rose from the west and the gulls came inland, as they do before a storm that will last. " * 2
    + "Yes.",
    "By night the quay was under water.",
]
WRAPPED = [textwrap.fill(paragraph, 70) for paragraph in PARAGRAPHS]


@pytest.mark.parametrize(
    "text",
    [
        "\n\n".join(PARAGRAPHS),
        "\r\n".join(PARAGRAPHS),
        "\n \n\n".join(WRAPPED),
        "\n".join(WRAPPED),
        "\n    ".join(WRAPPED),
    ],
    ids=["blank lines", "single newlines", "wrapped", "wrapped, single newlines", "wrapped, indented"],
)
def test_splits_paragraphs_for_every_separator_style(text):
    assert [" ".join(passage.split()) for passage in split_passages(text, "paragraphs")] == PARAGRAPHS


def test_splits_texts_and_token_lists_by_word_count():
    assert split_passages("one two, three four five.", 2) == ["one two,", "three four", "five."]
    assert split_passages("电池很耐用，物流太慢了。", 2) == ["电池很耐用，", "物流太慢了。"]
    assert split_passages(("a", "b", "c"), 2) == [("a", "b"), ("c",)]
    assert split_passages("", 2) == split_passages(" \n", "paragraphs") == [""]


@settings(max_examples=300, derandomize=True)
@given(
    st.lists(st.sampled_from([*" \n\r.字，", "fox", "a long line of several words that runs on"])).map("".join),
    st.sampled_from(["paragraphs", 1, 3]),
)
def test_splitting_removes_only_whitespace(text, split):
    assert "".join("".join(split_passages(text, split)).split()) == "".join(text.split())
