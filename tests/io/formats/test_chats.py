"""WhatsApp, Messenger and Twitter exports, and records nested in JSON."""

import json

import pytest

from topicdice.core.errors import InputError

TEXTS = ["The parcel came late and wet", "The screen is far too dim", "No refund after three calls"]
RECORDS = [{"body": text} for text in TEXTS]
WHATSAPP_HEADERS = [
    "3/{day}/26, 1:05\u202fPM - ",
    "{day}/03/2026, 13:05 - ",
    "{day}.03.26, 13:05 - ",
    "{day}/3/2026, 1:05 p.\xa0m. - ",
    "2026-03-{day}, 1:05 p.m. - ",
    "{day}-03-2026 13:05 - ",
    "{day}/03/26 13.05 - ",
    "{day}.3.2026 klo 13.05 - ",
    "2026/3/{day} 下午1:05 - ",
    "2026. 3. {day}. 오후 1:05 - ",
    "\u200f{day}\u200f/3\u200f/2026، 1:05 م - ",
    "[{day}/03/2026 13:05:09] ",
    "[3/{day}/26, 1:05:09\u202fPM] ",
    "[13:05, 3/{day}/2026] ",
    "3/{day}/26, 1:05:09 PM: ",
]


@pytest.mark.parametrize("header", WHATSAPP_HEADERS)
def test_whatsapp_locales_yield_equal_messages(read_content, header):
    bodies = [
        'Jo changed the subject to "Orders: March"',
        "Jo Moss: Note: it is late\n\nand wet <This message was edited>",
        "Kim: <Medien ausgeschlossen>",
        "Kim: This message was deleted",
        "\u202a+44 7700 900000\u202c: IMG-20260314-WA0001.jpg (file attached)\nDim screen",
    ]
    documents = read_content(
        "chat.txt", "".join(f"{header.format(day=11 + i)}{body}\n" for i, body in enumerate(bodies))
    )
    assert documents.texts == ["Note: it is late\n\nand wet", "Dim screen"]
    assert documents.columns["sender"] == ["Jo Moss", "+44 7700 900000"]
    assert documents.columns["date"] == ["2026-03-12", "2026-03-15"]
    assert "skipped 3 WhatsApp messages" in documents.warning_text


def test_whatsapp_ios_notices_are_skipped_in_any_language(read_content):
    content = (
        "[01.03.26, 10:00:00] Orders: \u200eViestit ovat salattuja.\n"
        "\u200e[01.03.26, 10:00:01] Jo: \u200e<liite: 0001-PHOTO.jpg>\n"
        "\u200e[01.03.26, 10:00:02] Jo: bill.pdf • \u200e2 sivua \u200easiakirja puuttuu\n"
        "\u200e[02.03.26, 10:00:03] ~\u202fKim: Wet box \u200ekuva puuttuu\n"
    )
    documents = read_content("_chat.txt", content)
    assert (documents.texts, documents.columns["sender"]) == (["Wet box"], ["Kim"])
    assert documents.columns["date"] == ["2026-03-02"]


@pytest.mark.parametrize(
    ("dates", "time", "expected"),
    [
        (["3/1/26", "3/2/26"], "1:05 PM", ["2026-03-01", "2026-03-02"]),
        (["09/03/2026", "02/04/2026"], "13:05", ["2026-03-09", "2026-04-02"]),
        (["01/03/2026", "02/03/2026"], "13:05", ["01/03/2026", "02/03/2026"]),
    ],
)
def test_whatsapp_date_order_is_resolved_only_by_evidence(read_content, dates, time, expected):
    assert read_content("a.txt", "".join(f"{date}, {time} - Jo: late\n" for date in dates)).columns["date"] == expected


def test_whatsapp_chat_may_have_a_title(read_content):
    assert read_content("a.txt", "Orders\n\n" + "13/03/2026, 13:05 - Jo: late\n" * 2).texts == ["late"] * 2


def test_dated_lines_without_senders_are_not_a_chat(read_content):
    lines = [f"01/03/2026 13:05 - {text}" for text in TEXTS]
    assert read_content("a.txt", "\n".join(lines)).texts == lines


@pytest.mark.parametrize("is_wrapped", [True, False])
def test_messenger_names_and_texts_are_unescaped(read_content, is_wrapped):
    common = {"sender_name": "Zoë".encode().decode("latin-1"), "timestamp_ms": 1772445600000}
    contents = ["Un café en forêt 🌲", "Zoë sent an attachment."]
    messages = [common | {"photos": [{"uri": "a.jpg"}]}]
    messages += [common | {"content": content.encode().decode("latin-1")} for content in contents]
    export = {"participants": [{"name": "A B C"}], "messages": messages, "title": "Our trip to the forest"}
    documents = read_content("message_1.json", json.dumps(export if is_wrapped else messages))
    assert documents.texts == contents[:1]
    assert (documents.columns["sender"], documents.columns["date"]) == (["Zoë"], ["2026-03-02 10:00:00"])


@pytest.mark.parametrize(("name", "prefix"), [("tweets.js", "window.YTD.tweets.part0 = "), ("tweets.json", "")])
def test_tweets_have_ids_dates_and_unescaped_texts(read_content, name, prefix):
    tweet = {"id_str": "1700000000000000001", "created_at": "Mon Mar 02 10:00:00 +0000 2026", "full_text": "a &amp; b"}
    documents = read_content(name, prefix + json.dumps([{"tweet": tweet | {"source": "Web App for many devices"}}]))
    assert (documents.ids, documents.texts) == ([tweet["id_str"]], ["a & b"])
    assert documents.columns["date"] == ["2026-03-02 10:00:00"]


NESTED_VALUES = {
    "deep": {"a": {"n": 1, "b": {"c": {"d": {"items": RECORDS}}}}, "users": [{"name": "Jo Moss"}] * 9},
    "threads": {"threads": [{"name": "x", "posts": RECORDS[:2]}, {"name": "y", "posts": RECORDS[2:]}]},
    "pages": [{"page": 1, "data": RECORDS[:2]}, {"page": 2, "data": RECORDS[2:]}],
    "single page": [{"page": 1, "data": RECORDS}],
    "long metadata": {"meta": {"about": "A long description " * 20}, "a": {"b": {"rows": RECORDS}}},
    "edges": {"data": {"reviews": {"edges": [{"node": record} for record in RECORDS]}}},
    "keyed": {"version": 2, "posts": dict(zip("abc", RECORDS, strict=True))},
    "strings": {"result": {"count": 3, "answers": TEXTS}},
    "replies": [record | {"replies": [{"body": "A much longer reply " * 9}]} for record in RECORDS],
}


@pytest.mark.parametrize("name", NESTED_VALUES)
def test_records_are_found_at_any_depth(read_content, name):
    assert read_content("a.json", json.dumps(NESTED_VALUES[name])).texts == TEXTS


def test_nested_records_in_json_lines_inherit_parent_fields(read_content):
    documents = read_content("a.jsonl", "\n".join(map(json.dumps, NESTED_VALUES["pages"])))
    assert (documents.texts, documents.columns["parent.page"]) == (TEXTS, ["1", "1", "2"])


def test_least_nested_list_is_read_and_the_other_is_reported(read_content):
    users = [{"biography": 2 * text} for text in TEXTS]
    documents = read_content("a.json", json.dumps({"data": RECORDS, "includes": {"users": users}}))
    assert documents.texts == TEXTS
    assert "read the records in 'data', not those in 'includes.users'" in documents.warning_text


def test_text_option_selects_among_lists_with_prose(read_content):
    content = json.dumps({"reviews": RECORDS, "tickets": [{"problem": text.upper()} for text in TEXTS]})
    with pytest.raises(InputError, match=r"several lists of records .*reviews.*tickets"):
        read_content("a.json", content)
    assert read_content("a.json", content, text=("problem",)).texts == [text.upper() for text in TEXTS]


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
def test_lone_surrogates_become_replacement_characters(read_content, suffix):
    documents = read_content(f"a.{suffix}", json.dumps({"user": "jo\ud83d", "text": "\ude00 😀 \\ud83d"}))
    assert (documents.texts, documents.columns["user"]) == (["\ufffd 😀 \\ud83d"], ["jo\ufffd"])
