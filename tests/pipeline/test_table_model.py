from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import topicdice as td
from topicdice.io.archive.container import read_archive, write_archive

SAMPLE = Path(__file__).parents[1] / "samples" / "format-1-table.topicdice"
ARTISTS_BY_TAG = {"jazz": ["Davis", "Monk", "Evans"], "摇滚": ["崔健", "黑豹", "唐朝"]}
COLUMNS = ["user", "artist", "tag"]


def build_play_counts(users):
    """Return play counts in which even user ids have the first tag and odd ids the second."""
    tags = {user: list(ARTISTS_BY_TAG)[user % 2] for user in users}
    rows = [
        (f"{user_id:04}", artist, tag, 9 - 3 * rank)
        for user_id, tag in tags.items()
        for rank, artist in enumerate(ARTISTS_BY_TAG[tag])
    ]
    return pd.DataFrame(rows, columns=[*COLUMNS, "plays"])


@pytest.fixture(scope="module")
def model():
    return td.TableModel(td.TensorPLSA(2, random_state=0)).fit(build_play_counts(range(8)), COLUMNS, "plays")


def find_component(model, tag):
    return [top_items["tag"][0] for top_items in model.top_items(1)].index(tag)


def test_top_items_and_memberships_use_item_names(model):
    jazz_component = find_component(model, "jazz")
    assert model.top_items(3)[jazz_component]["artist"] == ARTISTS_BY_TAG["jazz"]
    assert sorted(model.top_items(4)[jazz_component]["user"]) == ["0000", "0002", "0004", "0006"]
    users = model.memberships("User")
    assert users["item"].to_list() == model.items_["user"] and users["count"].to_list() == [18] * 8
    assert users["component"].to_list() == [jazz_component, 1 - jazz_component] * 4


def test_count_column_is_equivalent_to_shuffled_duplicate_rows(model):
    rows = build_play_counts(range(8))
    repeated = rows.loc[rows.index.repeat(rows.plays), COLUMNS].sample(frac=1, random_state=0)
    refitted_model = td.TableModel(model.estimator).fit(repeated, COLUMNS)
    assert refitted_model.components_.build_records(9) == model.components_.build_records(9)


def test_new_users_are_folded_in_without_their_unknown_items(model):
    rows = [("ann", "Monk", "jazz"), ("ann", "Bach", "jazz"), ("bo", "崔健", "摇滚"), ("cy", "Bach", "jazz")]
    with pytest.warns(UserWarning, match="omitted 2 rows whose 'artist' is unknown to the model, such as 'Bach'"):
        users = model.transform(rows, "user", count=None)
    jazz_component = find_component(model, "jazz")
    assert users.select("item", "count", "component").rows() == [
        ("ann", 1, jazz_component),
        ("bo", 1, 1 - jazz_component),
        ("cy", 0, None),
    ]
    assert_allclose(users.row(2)[3:], model.estimator_.weights_)


def test_held_out_rows_and_new_slices_are_scored(model):
    user, artist, tag = model.estimator_.factors_
    cell_probability = (user[2] * artist[model.items_["artist"].index("Monk")] * tag[0]) @ model.estimator_.weights_
    assert model.score([("0002", "Monk", "jazz", 5)]) == pytest.approx(np.log(cell_probability))
    proportions = np.array([9, 6, 3]) / 18
    assert model.score(build_play_counts(range(20, 60)), "user") == pytest.approx(
        proportions @ np.log(proportions), abs=0.15
    )
    with pytest.warns(UserWarning, match="omitted"), pytest.raises(td.InputError, match="none can be scored"):
        model.score(build_play_counts([99]))


def test_predict_returns_conditional_distribution_of_column(model):
    tags = model.predict("tag", {"user": "0003", "artist": "黑豹"})
    assert list(tags) == ["摇滚", "jazz"] and tags["摇滚"] > 0.99 and sum(tags.values()) == pytest.approx(1)
    assert list(model.predict("artist", {"user": "0002"}, n=2)) == ["Davis", "Monk"]


@pytest.mark.parametrize(
    ("call_method", "message"),
    [
        (lambda model: model.predict("tag", {"user": 3}), "has no user 3"),
        (lambda model: model.predict("tag", {"TAG": "jazz"}), "predicted or given already"),
        (lambda model: model.memberships("genre"), "no column 'genre'; set it to one of 'user', 'artist', 'tag'"),
        (lambda model: model.score(build_play_counts([0]), text="tag"), "no reading option 'text'"),
        (lambda model: td.TableModel().fit(build_play_counts([0]), "user"), "two or more columns"),
        (lambda model: td.TableModel(td.LDA()).fit(build_play_counts([0]), COLUMNS), "must be a TensorPLSA"),
    ],
)
def test_invalid_arguments_raise_input_error(model, call_method, message):
    with pytest.raises(td.InputError, match=message):
        call_method(model)


def test_warns_about_column_of_unique_values():
    with pytest.warns(UserWarning, match="No item of 'index' occurs twice"):
        td.TableModel(td.TensorPLSA(2)).fit(build_play_counts([0, 1]).reset_index(), ["index", "tag"])


def test_save_and_load_preserve_results(model, tmp_path):
    model.save(tmp_path / "model.topicdice")
    loaded, new_rows = td.load(tmp_path / "model.topicdice"), build_play_counts([10, 11])
    assert loaded.items_ == model.items_ and loaded.transform(new_rows, "user").equals(
        model.transform(new_rows, "user")
    )
    model.write(tmp_path / "first"), loaded.write(tmp_path / "second")
    for path in (tmp_path / "first").iterdir():
        assert path.read_bytes() == (tmp_path / "second" / path.name).read_bytes()


def test_format_1_sample_loads():
    assert list(td.load(SAMPLE).predict("artist", {"user": "0001"}, n=3)) == ARTISTS_BY_TAG["摇滚"]


@pytest.mark.parametrize(
    "mutate_archive",
    [
        lambda header, arrays: header["items"][1].append("one too many"),
        lambda header, arrays: header["items"].reverse(),
        lambda header, arrays: header["items"][2].__setitem__(1, "jazz"),
        lambda header, arrays: header["columns"].pop(),
        lambda header, arrays: header.update(count=3),
        lambda header, arrays: arrays.update(counts_0=np.ones(3)),
        lambda header, arrays: arrays.update(shape_=np.array([9, 6, 1])),
    ],
)
def test_rejects_corrupted_archive(tmp_path, mutate_archive):
    header, arrays = read_archive(SAMPLE)
    mutate_archive(header, arrays)
    write_archive(tmp_path / "model.topicdice", header, arrays)
    with pytest.raises(td.InputError, match="damaged"):
        td.load(tmp_path / "model.topicdice")


def test_detected_count_column_is_reused_by_transform():
    rows = [{"user": f"u{row % 4}", "tag": f"t{row % 3}", "Count": row + 1} for row in range(12)]
    with pytest.warns(UserWarning, match="is the count column"):
        model = td.TableModel(td.TensorPLSA(2, random_state=0)).fit(rows, ["user", "tag"])
    assert model.transform([("new", "t1", 5)], "user")["count"].to_list() == [5]
