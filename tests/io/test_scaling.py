"""Wide and sparse input takes work linear in its size, or is rejected."""

import json
from itertools import count

import numpy as np
import pytest

import topicdice as td
from topicdice.io.readers import records, table
from topicdice.io.readers.documents import DocumentReader, ReadOptions
from topicdice.io.readers.long_tables import MAX_ITEM_COLUMNS


def test_rejects_sparse_records_after_bounded_row_count():
    numbers = count()
    source = ({"text": "a few words", f"key{number}": 1} for number in numbers)
    with pytest.raises(td.InputError, match="over 1,000 different keys, such as 'key"):
        DocumentReader(source, ReadOptions()).read()
    assert next(numbers) <= 2001


def test_dense_records_may_have_more_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "DENSITY_CHECK_CELLS", 0)
    record = {"text": "a few words"} | {f"key{number}": 1 for number in range(1500)}
    (tmp_path / "a.jsonl").write_text("\n".join([json.dumps(record)] * 3))
    assert len(DocumentReader(tmp_path / "a.jsonl", ReadOptions()).read().columns) == 1500


def test_each_repeated_column_name_is_formatted_once():
    formatted = []

    class CountingName(str):
        def __format__(self, specification):
            formatted.append(self)
            return str(self)

    names = table.deduplicate_names(["a (3)", *[CountingName("a")] * 1000])
    assert names[:4] == ["a (3)", "a", "a (2)", "a (4)"] and len(names) == 1001
    assert len(formatted) == 1000


def test_long_table_fits_at_column_limit_and_fails_above_it():
    rows = np.random.default_rng(0).integers(9, size=(40, MAX_ITEM_COLUMNS + 1))
    names = [f"c{index}" for index in range(MAX_ITEM_COLUMNS + 1)]
    model = td.TableModel(td.TensorPLSA(2, max_iter=2, random_state=0))
    assert len(model.fit(rows[:, 1:].tolist(), names[1:]).items_) == MAX_ITEM_COLUMNS
    assert np.isfinite(model.score(rows[:, 1:].tolist()))
    with pytest.raises(td.InputError, match=f"{MAX_ITEM_COLUMNS} columns of items, not {MAX_ITEM_COLUMNS + 1}"):
        model.fit(rows.tolist(), names)
