import re
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from topicdice import Vectorizer
from topicdice.runtime.thread_pool import ThreadPool
from topicdice.text import scan, tokenizer
from topicdice.text.rules import build_rules


def count_words(text, **options):
    vectorizer = Vectorizer(**{"language": "en", "merge_forms": False, **options})
    counts = vectorizer.fit_transform([text]).toarray()[0]
    return Counter(dict(zip(vectorizer.get_feature_names_out(), counts, strict=True)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("COVID-19, 5G; C++ (C#) AT&T mp3 3.5mm U.S.", "covid-19 5g c++ c# at&t mp3 3.5mm u.s"),
        ("Ｆｏｘ fox’s “fox” 'fox' FOX! **fox** _fox_", "fox " * 7),
        ("café cafe\u0301 CAFÉ", "café " * 3),
        ("ﬁsh hy\u00adphen Apple™ fox\u00a0owl", "fish hyphen apple fox owl"),
        ("fox.Owl fox/owl fox--owl fox—owl fox🦊owl", "fox owl " * 5 + "🦊"),
        ("don't isn’t it's we'll O'Brien", "o'brien"),
        ("fox 1987 3.14 25th 10:30am 1980s 1,000 $5 x", "fox"),
        ("fox https://example.org/owl?bat=1 (www.example.org/elk) cs.example.edu example.ac.uk/owl", "fox"),
        ("fox <ann.owl@example.org> mailto:bat@example.org @elk #yak", "fox yak"),
        ('<p class="owl bat">fox</p><br/>elk<script>var owl = 1 < 2;</script><!-- bat -->', "fox elk"),
        (
            "fox&nbsp;owl&nbspelk &amp;nbsp; caf&eacute; &lt;b&gt;yak&lt;/b&gt; &#39;bat&#39;",
            "fox owl elk café yak bat",
        ),
        ("fox < owl and elk > bat", "fox owl elk bat"),
        ("fox\0owl \x1b[32melk\x1b[0m bat\\nYak_x000D_", "fox owl elk bat yak"),
        ("fox\nIn article 5 ann@example.org (Ann) writes:\n> owl", "fox owl"),
        ("fox M'AX>'AX>'AX>'AX>'AX>'AX>'AX>'AX>'AX> " + "z" * 50, "fox"),
        ("RT @owl_fan: fox htt… rt @José: elk https:… http://t.c… bat http", "fox elk bat http"),
        ("fox :thumbsup::skin-tone-2: :-D xD <3 T_T owl:elk:bat", "fox owl elk bat"),
        ("转发微博//@林间小狐:电影[吃瓜][doge] 回复@路人甲:剧情 O网页链接 L小狐的微博视频 ...展开全文c", "电影 剧情"),
        ("[Python] fox", "python fox"),
        ("fox👍🏽👍 ❤️ 🇳🇴 ★ →", "fox 👍 👍 ❤ 🇳🇴"),
        (
            "wood-\npecker bad\u00ad\r\n  ger ANTE-\nLOPE fox-\nOwl elk -\nbat",
            "woodpecker badger antelope fox owl elk bat",
        ),
        ("naÃ¯ve owlâ€™s ðŸ¦Š", "naïve owl 🦊"),
        ("SÃO PAULO, IRMÃ", "são paulo irmã"),
        ("l'eau d'hiver dell'arte", "eau hiver arte"),
        ("किताब книга βιβλίο", "किताब книга βιβλίο"),
        ("我们用GPU训练主题模型。", "gpu 训练 主题 模型"),
        ("买了T恤和u盘，５Ｇ手机在4S店", "t恤 u盘 5g 手机 4s店"),
        ("很好，质量不好，太贵了，物流太慢", "好 质量 不好 贵 物流 慢"),
        ("不贵，不太好，不是很好", "不贵 不好 不好"),
        ("fish &amp; chips AT&amp;T R&amp;amp;D salt &amp;regret &amp;#39;owl", "fish chips at&t r&d salt regret owl"),
        (
            "<td nowrap>fox<HR NOSHADE><button disabled data-x>owl</button><input checked /> <elk bat>",
            "fox owl elk bat",
        ),
        (
            "Delivery was slow.Net result was poor.Info, IRON Iron iron",
            "delivery slow net result poor info" + " iron" * 3,
        ),
        ("fox example.net ann@example.Net www.example.Net example.Net/elk owl", "fox owl"),
        ("满意 推荐 不满意，不推荐，不喜欢，不新鲜，不好吃", "满意 推荐 不满意 不推荐 不喜欢 不新鲜 不好吃"),
        ("不太满意，不是很满意，并不满意，毫不满意，不怎么满意，没那么满意，不大满意", "不满意 " * 7),
        ("不太滿意，不喜歡，不靠譜", "不滿意 不喜歡 不靠譜"),
        ("不得不推荐，不是不喜欢，不知道", "不得不 推荐 喜欢"),
        ("在B站看视频，B站上，M码，A和B的区别", "b站 b站 视频 m码 区别"),
        ("詳見http://example.org/a電腦價格，第三個", "詳見 電腦 價格"),
    ],
)
def test_extracts_expected_words(text, expected):
    assert count_words(text) == Counter(expected.split())


def test_merges_simplified_and_traditional_under_the_most_frequent_spelling():
    assert count_words("電腦，電腦，电脑，软件") == {"電腦": 3, "软件": 1}
    assert Vectorizer().fit(["电脑"]).transform(["電腦"]).sum() == 1


def test_terms_match_in_any_case_or_script_only_at_word_boundaries():
    text = "The New  York\nTimes, R and .NET; rust 我藍瘦香菇了"
    word_counts = count_words(text, terms=["new york times", "New York", "r", ".net", "蓝瘦香菇", "the"])
    assert word_counts == Counter(["the", "new_york_times", "r", ".net", "rust", "蓝瘦香菇"])


def test_raw_only_splits_and_lowercases():
    assert count_words("The <b>fox</b> ate 2 的电脑", raw=True) == Counter(
        ["the", "b", "fox", "b", "ate", "2", "的", "电脑"]
    )


def tokenize_rows(texts, thread_count=1):
    with ThreadPool(thread_count) as thread_pool:
        streams, forms = tokenizer.Tokenizer(build_rules()).tokenize_texts(texts, thread_pool)
    line = " ".join("\n" if form_id == scan.END else forms[form_id] for stream in streams for form_id in stream)
    return [row.split() for row in line.split("\n")[:-1]]


FRAGMENTS = st.sampled_from(
    [
        *" \n\0.,'-<>&@/_\\1é的電\uffff\ue000\ud800\u0301\u00ad🦊",
        "fox",
        "T",
        "RT",
        "ı",
        "I",
        "Ã©",
        "[",
        "]",
        ":",
        "不",
        "好",
        "</b>",
        "&amp;",
        "𠮷",
    ]
)
TEXTS = st.lists(FRAGMENTS, max_size=12).map("".join) | st.text(max_size=12)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(TEXTS, max_size=5))
def test_tokens_of_a_text_are_independent_of_its_batch(texts):
    assert tokenize_rows(texts) == [tokenize_rows([text])[0] for text in texts]


def test_tokens_are_independent_of_block_size_threads_and_table_resizing(monkeypatch):
    texts = [" ".join(f"w{(row * 31 + i) % 4001}x, 电池{i}" for i in range(row % 90)) for row in range(300)]
    texts.append(" ".join(chr(0x430 + i % 16) + chr(0x430 + i // 16 % 16) + chr(0x430 + i // 256) for i in range(4096)))
    expected = tokenize_rows(texts)
    assert expected[2] == ["w62x", "电池", "w63x", "电池"]
    assert expected[-1] == texts[-1].split()
    monkeypatch.setattr(tokenizer, "BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr(tokenizer, "_LISTING_BLOCK_CHARACTERS", 500)
    assert tokenize_rows(texts, thread_count=3) == expected


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "1,",
        "a-",
        "a@",
        "<a ",
        "<!--",
        "<script>",
        "&amp;",
        "&#9",
        "=",
        "\n@",
        "很",
        ":a",
        "\nOn 1 wrote:\n>a\nb",
        "a-\n",
        "[哈",
        "微博",
        "ş'",
    ],
)
def test_long_repetitions_cause_no_backtracking(unit):
    """A backtracking pattern would take hours on this input."""
    assert tokenize_rows([unit * 200_000 + " fox"])[0][-1] == "fox"


@pytest.mark.parametrize("unit", ["&amp;amp", "<td nowrap ", " nowrap", " a.Net", "不太", "不是很", "b站"])
def test_long_repetitions_in_an_unclosed_tag_cause_no_backtracking(unit):
    assert tokenize_rows(["<td " + unit * 100_000 + " fox"])[0][-1] == "fox"


def test_accepts_arbitrary_code_points(without_segmenters):
    texts = ["a" + "".join(map(chr, range(start, start + 64))) + " fox" for start in range(0, sys.maxunicode // 8, 64)]
    rows = tokenize_rows(texts)
    assert [row[-1] for row in rows] == ["fox"] * len(texts)
    assert not any(re.search("[\0-\x1f]", word) for row in rows for word in row)
