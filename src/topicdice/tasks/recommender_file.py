"""Serialize and deserialize the fitted state of a recommender."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice import __version__
from topicdice.core.arrays import copy_to_table
from topicdice.core.types import StrPath
from topicdice.io.archive.container import write_archive
from topicdice.io.readers.documents import ReadOptions
from topicdice.io.readers.table import format_cell
from topicdice.models.serialization import convert_to_json, decode_estimator, encode_estimator
from topicdice.models.validation import check_matrix, check_number
from topicdice.tasks.ranking import HybridScorer, HybridWeights, TopicScorer, compute_popularity

_WEIGHT_KEYS = ("ridge", "votes", "popularity")  # in the field order of HybridWeights
_CSR_ATTRIBUTES = ("data", "indices", "indptr")
_MAX_VALUE = 1e3  # far above any fitted value; products of such values do not overflow float32


@dataclass
class RecommenderState:
    """The interaction table and the scorer fitted to it."""

    users: list[Any]
    items: list[Any]
    counts: Any  # a CSR array of users by items
    scorer: HybridScorer | TopicScorer
    layout: tuple[str, str, str | None, ReadOptions]  # the user, item and count column names, and the read options

    def save(self, path: StrPath, random_state: Any) -> None:
        *columns, read_options = self.layout
        header = {
            "kind": "recommender",
            "release": __version__,
            "random_state": convert_to_json(random_state),
            "columns": [None if name is None else str(name) for name in columns],
            "reading": {"sheet": read_options.sheet, "header": read_options.header},
            "users": list(map(_encode_id, self.users)),
            "items": list(map(_encode_id, self.items)),
        }
        scorer = self.scorer
        if isinstance(scorer, TopicScorer):
            header["estimator"], arrays = encode_estimator(scorer.model, include_documents=False)
        else:
            header["blend"] = dict(zip(_WEIGHT_KEYS, scorer.hybrid_weights, strict=True))
            header["neighbours"] = scorer.item_user_matrix.shape[1]
            arrays = {
                "item_scales": scorer.item_scales,
                "boost": scorer.item_boosts,
                "squares": scorer.squared_singular_values,
            }
            arrays |= {
                "factors": scorer.factors[:, : len(scorer.squared_singular_values) + 1],
                **_encode_csr("holders", scorer.item_user_matrix),
            }
        write_archive(path, header, arrays | _encode_csr("counts", self.counts))

    @classmethod
    def from_archive(cls, header: dict[str, Any], arrays: dict[str, NDArray]) -> Self:
        """Raise one of `CORRUPT_FILE_ERRORS` if `header` and `arrays` are inconsistent."""
        users, items, (user, item, count) = header["users"], header["items"], header["columns"]
        for ids in (users, items):
            if not isinstance(ids, list) or len(set(map(format_cell, set(ids)))) < len(ids):
                raise ValueError("users and items must be lists of distinct ids")
        counts = _decode_csr("counts", arrays, (len(users), len(items)))
        scorer: HybridScorer | TopicScorer
        if "estimator" in header:
            scorer = TopicScorer(decode_estimator(header["estimator"], arrays), compute_popularity(counts))
            if scorer.model.n_features_in_ != len(items):
                raise ValueError("the estimator's feature count differs from the item count")
        else:
            scorer = _decode_hybrid_scorer(header, arrays, *counts.shape)
        read_options = ReadOptions(sheet=header["reading"]["sheet"], header=header["reading"]["header"])
        return cls(users, items, counts, scorer, (user, item, count, read_options))


def _decode_hybrid_scorer(
    header: dict[str, Any], arrays: dict[str, NDArray], user_count: int, item_count: int
) -> HybridScorer:
    hybrid_weights, rank = HybridWeights(*(header["blend"][key] for key in _WEIGHT_KEYS)), len(arrays["squares"])
    for name, value in zip(_WEIGHT_KEYS, hybrid_weights, strict=True):
        check_number(name, value, 1e-9, _MAX_VALUE)
    check_number("neighbours", header["neighbours"], 1, user_count)
    item_user_matrix = _decode_csr("holders", arrays, (item_count, header["neighbours"]))
    _validate_array(item_user_matrix.data, item_user_matrix.data.shape, 0)
    return HybridScorer(
        hybrid_weights,
        _validate_array(arrays["item_scales"], (item_count,), 1e-9),
        _validate_array(arrays["boost"], (item_count,), 1).astype(np.float32),
        _validate_array(arrays["squares"], (rank,), 0),
        copy_to_table(_validate_array(arrays["factors"], (item_count, rank + 1), -_MAX_VALUE)),
        item_user_matrix,
    )


def _validate_array(array: NDArray, shape: tuple[int, ...], min_value: float) -> NDArray:
    if array.dtype.kind != "f" or array.shape != shape or not min_value <= array.min() <= array.max() <= _MAX_VALUE:
        raise ValueError("an array has an invalid dtype, shape or value")
    return array


def _encode_csr(name: str, matrix: Any) -> dict[str, NDArray]:
    return {f"{name}_{attribute}": getattr(matrix, attribute) for attribute in _CSR_ATTRIBUTES}


def _decode_csr(name: str, arrays: dict[str, NDArray], shape: tuple[int, int]) -> Any:
    data, indices, indptr = (arrays[f"{name}_{attribute}"] for attribute in _CSR_ATTRIBUTES)
    # SciPy validates the indices only if the matrix has stored entries.
    if indices.dtype.kind != "i" or indptr.dtype.kind != "i" or not 0 < len(data) == indptr[-1]:
        raise ValueError(f"{name} is not a valid CSR matrix")
    return check_matrix(sp.csr_array((data, indices, indptr), shape))


def _encode_id(identifier: Any) -> int | str:
    """Encode an integer id as a JSON number, and any other id as the string by which it is matched."""
    return (
        int(identifier)
        if isinstance(identifier, int | np.integer) and not isinstance(identifier, bool)
        else format_cell(identifier)
    )
