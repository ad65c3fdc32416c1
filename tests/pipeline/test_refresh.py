import json
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import topicdice as td
from topicdice.cli import main
from topicdice.text.extension import extend_lexicon
from topicdice.text.lexicon import Lexicon

SAMPLES = Path(__file__).parents[1] / "samples"


def run_fit_command(*arguments):
    return main(["fit", *map(str, arguments)])


@pytest.fixture(params=[td.LDA, td.PLSA])
def previous_model(request, text_factory):
    model = td.TopicModel(request.param(3, random_state=0), td.Vectorizer(phrases=False))
    return model.fit(text_factory("fruit", "tools", "birds")).rename(["A", "B", "C"])


def test_refresh_preserves_indices_and_names_and_reports_topic_statuses(previous_model, text_factory, topic_labeler):
    previous_components = previous_model.components_.copy()
    refreshed_model = previous_model.refresh(text_factory("music", "tools", "fruit", seed=1), topics=4)
    assert topic_labeler(refreshed_model) == [*topic_labeler(previous_model), "music"]
    assert refreshed_model.topics_.names[:3] == ["A", "B", "C"]
    expected = {"fruit": "kept", "tools": "kept", "birds": "faded", "music": "new"}
    assert [change.status for change in refreshed_model.changes_.topics] == [
        expected[planted_topic] for planted_topic in topic_labeler(refreshed_model)
    ]
    assert len(refreshed_model.changes_.new_words) == 8
    assert list(refreshed_model.vocabulary_)[:24] == list(previous_model.vocabulary_)
    assert (previous_model.components_ == previous_components).all()


def test_refresh_adds_word_in_every_new_document_to_vocabulary(previous_model, text_factory, topic_labeler):
    refreshed_model = previous_model.refresh(
        [f"{text} lockdown" for text in text_factory("fruit", "tools", "birds", n=50, seed=1)]
    )
    assert refreshed_model.changes_.new_words == ["lockdown"]
    assert [words[0] for words in refreshed_model.top_words(1, "relevance")] != ["lockdown"] * 3
    assert (
        refreshed_model.transform(text_factory("fruit", "tools", "birds", n=3)).argmax(axis=1)
        == previous_model.doc_topic_[:3].argmax(1)
    ).all()


def test_refresh_aligns_count_columns_by_word(previous_model, text_factory, topic_labeler):
    vectorizer = td.Vectorizer()
    counts = vectorizer.fit_transform(text_factory("music", "birds"))
    refreshed_model = previous_model.refresh(
        sp.csr_array(counts)[:, ::-1], topics=4, vocabulary=vectorizer.get_feature_names_out()[::-1]
    )
    assert topic_labeler(refreshed_model) == [*topic_labeler(previous_model), "music"]


def test_refresh_matches_seed_words_to_previous_topic_names(previous_model, text_factory, topic_labeler):
    seeded_estimator = td.LDA(5, seed_words={"Tunes": ["violin"], "b": previous_model.top_words(1)[1]}, random_state=0)
    refreshed_model = td.TopicModel(seeded_estimator).fit(
        text_factory("music", "tools", "fruit", "birds"), earlier=previous_model
    )
    assert (topic_labeler(refreshed_model)[:4], refreshed_model.topics_.names[:4]) == (
        [*topic_labeler(previous_model), "music"],
        ["A", "B", "C", "Tunes"],
    )
    assert refreshed_model.refresh(text_factory("music", "tools")).topics_.names == refreshed_model.topics_.names


def test_extended_lexicon_preserves_existing_form_mappings():
    previous_lexicon = Lexicon(["battery", "new_york"], {}, {"new": ["york"]}, ["phone"])
    new_lexicon = Lexicon(
        ["batteries", "phones", "fast_charge"], {"phone": "phones"}, {"fast": ["charge"]}, ["battery"]
    )
    assert extend_lexicon(previous_lexicon, new_lexicon, "en") == Lexicon(
        ["battery", "new_york", "fast_charge"],
        {"batteries": "battery"},
        {"new": ["york"], "fast": ["charge"]},
        ["phone", "phones"],
    )


def test_stop_words_and_max_features_apply_to_previous_vocabulary(previous_model, text_factory):
    vectorizer = td.Vectorizer(stop_words=["Apple"], max_features=20, phrases=False)
    refreshed_model = td.TopicModel(type(previous_model.estimator)(4, random_state=0), vectorizer).fit(
        text_factory("fruit", "music"), earlier=previous_model
    )
    assert len(refreshed_model.vocabulary_) <= 20
    assert "apple" not in refreshed_model.vocabulary_
    assert {"violin", "banana"} <= refreshed_model.vocabulary_.keys()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("电池很耐用，屏幕也很清晰\n快递太慢了，包装也破了\n", [], "is for English, and these texts are in Chinese"),
        ("Der Akku ist nicht gut und das Glas ist zu dünn\nDie Lieferung war mit der Post zu spät\n", [], "German"),
        ("court judge\nlaw trial\n", [], "share no word"),
        ("apple hammer\n", ["--topics", 2], "--topics 3 or more"),
        ("apple hammer\n", ["--model", "mixture"], "Only GraphMixture, LDA and PLSA"),
    ],
)
def test_invalid_refresh_modifies_no_file(previous_model, tmp_path, capsys, text, options, message):
    previous_model.save(tmp_path / "old")
    initial_bytes = (tmp_path / "old").read_bytes()
    (tmp_path / "a.txt").write_text(text, "utf-8")
    assert run_fit_command(tmp_path / "a.txt", "--from", tmp_path / "old", "--out", tmp_path / "new", *options) == 2
    assert message in capsys.readouterr().err
    assert ((tmp_path / "old").read_bytes(), (tmp_path / "new").exists()) == (initial_bytes, False)


def test_refresh_command_reuses_settings_and_does_not_overwrite_previous_model(
    previous_model, tmp_path, text_factory, capsys
):
    previous_model.write(tmp_path / "old")
    (tmp_path / "a.txt").write_text("\n".join(texts := text_factory("fruit", "music")))
    assert (
        run_fit_command(tmp_path / "a.txt", "--from", tmp_path / "old", "--out", tmp_path / "old", "--overwrite") == 2
    )
    assert (
        run_fit_command(tmp_path / "a.txt", "--from", tmp_path / "old", "--out", tmp_path / "new", "--topics", 4) == 0
    )
    assert "1 kept, 0 changed, 2 faded, 1 new" in capsys.readouterr().out
    assert np.array_equal(td.load(tmp_path / "new").components_, previous_model.refresh(texts, 4).components_)
    assert (tmp_path / "new" / "changes.csv").read_text("utf-8-sig").count("faded") == 2


def test_format_1_model_supports_refresh():
    previous_model = td.load(SAMPLES / "format-1.topicdice")
    assert (
        previous_model.refresh(["the battery and the charger", "a late parcel"]).topics_.names
        == previous_model.topics_.names
    )


def test_settings_reproduce_identical_output_after_directory_rename(tmp_path, text_factory, monkeypatch, capsys):
    (tmp_path / "a").mkdir()
    monkeypatch.chdir(tmp_path / "a")
    rows = (f"{text},{row % 3}" for row, text in enumerate(text_factory("fruit", "tools")))
    Path("in.csv").write_text("\n".join(["body,stars", *rows]))
    Path("seeds.txt").write_text("DIY: hammer")
    Path("stop.txt").write_text("apple")
    fit_arguments = "in.csv --out old --topics 2 --model plsa --seed 7 --stop-words stop.txt --split 6"
    refresh_arguments = (
        "in.csv --out one --from old --topics 3 --seed-words seeds.txt --by stars --weight tokens --excel"
    )
    assert [run_fit_command(*fit_arguments.split()), run_fit_command(*refresh_arguments.split())] == [0, 0]
    Path("seeds.txt").unlink()
    monkeypatch.chdir(tmp_path)
    Path("a").rename("b")
    assert run_fit_command("--settings", "b/one/settings.json", "--out", "b/two") == 0
    original_files, reproduced_files = (
        {path.name: path.read_bytes() for path in Path("b", name).iterdir()} for name in ("one", "two")
    )
    assert original_files == reproduced_files
    assert {"by_stars.csv", "passages.csv", "results.xlsx"} < original_files.keys()

    Path("b/in.csv").write_text("\n".join(["body,stars", "hammer drill,1", "lemon melon,2"]))
    assert run_fit_command("--settings", "b/one", "--out", "three") == 2
    assert "has changed" in capsys.readouterr().err
    assert run_fit_command("b/in.csv", "--settings", "b/one", "--out", "three") == 0


def test_unseeded_fit_records_generated_seed(tmp_path, text_factory):
    (tmp_path / "a.txt").write_text("\n".join(text_factory("fruit", "tools")))
    td.TopicModel(td.LDA(5)).fit(tmp_path / "a.txt").write(tmp_path / "one")
    assert run_fit_command("--settings", tmp_path / "one", "--out", tmp_path / "two") == 0
    assert np.array_equal(td.load(tmp_path / "one").components_, td.load(tmp_path / "two").components_)


def test_fit_accepts_format_1_settings(tmp_path):
    assert run_fit_command("--settings", SAMPLES / "settings-1.json", "--out", tmp_path) == 0
    assert td.load(tmp_path).components_.shape[0] == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"version": 2}, "newer release"),
        ({"estimator": {"colour": 1}}, "does not hold the settings"),
        ({"input": [7]}, "does not hold the settings"),
        ({"model": "Popen"}, "no estimator named"),
        ({"estimator": {"n_components": -1}}, "must be an integer"),
    ],
)
def test_rejects_invalid_settings(tmp_path, capsys, overrides, message):
    (tmp_path / "s.json").write_text(json.dumps(json.loads((SAMPLES / "settings-1.json").read_text()) | overrides))
    assert run_fit_command(SAMPLES / "reviews.csv", "--settings", tmp_path / "s.json", "--out", tmp_path / "out") == 2
    assert message in capsys.readouterr().err
