from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import topicdice as td
from topicdice.io.archive.container import read_archive, write_archive

SAMPLE = Path(__file__).parents[1] / "samples" / "format-1-recommender.topicdice"
ROWS = [("007", 10**17 + 1, 2), ("007", "茶", 1), (7, "茶", 1), (7, "milk", 5), ("cy", "milk", 1), ("cy", "saw", 1)]


@pytest.mark.parametrize("model", [None, td.PLSA(2), td.LDA(2)], ids=repr)
def test_round_trip_preserves_recommendations_and_ids(model, tmp_path):
    fitted = td.Recommender(model).fit(ROWS)
    fitted.save(tmp_path / "file")
    loaded, new_rows = td.load(tmp_path / "file"), [("zed", "茶", 3)]
    assert list(loaded.recommend_all()) == list(fitted.recommend_all())
    assert list(loaded.recommend_all(new=new_rows)) == list(fitted.recommend_all(new=new_rows))
    assert loaded.recommend("nobody") == fitted.recommend("nobody")


def test_loads_format_1_recommender():
    items, scores = zip(*td.load(SAMPLE).recommend("ann", 2), strict=True)
    assert items == ("sugar", "saw")
    assert_allclose(scores, [0.0962064, 0.0614192], rtol=1e-4)


@pytest.mark.parametrize("matrix", ["counts", "holders"])
@pytest.mark.parametrize("attribute", ["indices", "indptr"])
@pytest.mark.parametrize("value", [-1, 99, 2**32])
def test_rejects_out_of_range_csr_indices(matrix, attribute, value, tmp_path):
    header, arrays = read_archive(SAMPLE)
    corrupt_array = arrays[f"{matrix}_{attribute}"].astype(np.int64)
    corrupt_array[1] = value
    write_archive(tmp_path / "file", header, arrays | {f"{matrix}_{attribute}": corrupt_array})
    with pytest.raises(td.InputError):
        td.load(tmp_path / "file")


def test_rejects_estimator_with_mismatched_item_count(tmp_path):
    td.Recommender(td.PLSA(2)).fit(ROWS).save(tmp_path / "file")
    header, arrays = read_archive(tmp_path / "file")
    write_archive(tmp_path / "file", header | {"items": [*header["items"], "kite"]}, arrays)
    with pytest.raises(td.InputError, match="damaged"):
        td.load(tmp_path / "file")
