import pytest


def format_cues(payloads, mark="."):
    return "".join(
        f"{index + 1}\n00:01:{2 * index:02}{mark}000 --> 00:01:{2 * index + 1:02}{mark}900\n{payload}\n\n"
        for index, payload in enumerate(payloads)
    )


def format_vtt(*payloads):
    return "WEBVTT\n\nNOTE exported\n\n" + format_cues(payloads)


CONVERSATIONS = {
    "teams.vtt": format_vtt(
        "<v Moss, Jo>The parcel was</v>", "<v Moss, Jo>late &amp; wet.</v>", "<v.loud Kim>No refund.</v>"
    ),
    "zoom.vtt": format_vtt("Moss, Jo: The parcel was", "Moss, Jo: late & wet.", "Kim: No refund."),
    "renamed.txt": format_vtt("Moss, Jo: The parcel was", "Moss, Jo: late & wet.", "Kim: No refund."),
    "bracketed.srt": "\ufeff"
    + format_cues(["[Moss, Jo]: The <i>parcel</i>\nwas", "[Moss, Jo]: late & wet.", "[Kim]: {\\an8}No refund."], ","),
}


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_cues_of_one_sentence_are_joined_with_speaker_and_time(read_content, name):
    documents = read_content(name, CONVERSATIONS[name].replace("\n", "\r\n"))
    assert documents.texts == ["The parcel was late & wet.", "No refund."]
    assert documents.columns == {"speaker": ["Moss, Jo", "Kim"], "time": ["00:01:00", "00:01:04"], "minute": [1, 1]}


def test_rolling_captions_contain_each_word_once(read_content):
    lines = ["the parcel was late", "and the box arrived", "soaked in the rain"]
    payloads = [" \nthe<00:01:00.500><c> parcel was late</c>", f"{lines[0]}\n ", "\n".join(lines[:2]), f"{lines[1]}\n "]
    assert read_content("a.vtt", format_vtt(*payloads, "\n".join(lines[1:]))).texts == [" ".join(lines)]


def test_repeated_answers_and_colons_are_preserved_and_sound_cues_removed(read_content):
    documents = read_content("a.srt", format_cues(["Yes.", "Yes.", "[Music]", "One thing: it broke."], ","))
    assert documents.texts == ["Yes.", "Yes.", "One thing: it broke."]


def test_speaker_label_applies_until_the_next_one(read_content):
    documents = read_content("a.srt", format_cues([">> JO: It broke.", "Twice.", ">> KIM: Sorry."], ","))
    assert documents.columns["speaker"] == ["JO", "JO", "KIM"]


def test_cue_with_two_voices_is_split(read_content):
    documents = read_content("a.vtt", format_vtt("<v Jo>Late?</v>\n<v Kim>Very.</v>"))
    assert (documents.texts, documents.columns["speaker"]) == (["Late?", "Very."], ["Jo", "Kim"])


def test_invalid_block_is_counted(read_content):
    documents = read_content("a.vtt", format_vtt("It broke.") + "00:01 -> 00:02\nLost.\n")
    assert "skipped 1 invalid block" in documents.warning_text
