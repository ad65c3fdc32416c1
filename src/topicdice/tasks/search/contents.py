"""The state of a search index. Adding documents builds a new state, so a failure leaves the previous one intact."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from topicdice.io.readers.documents import Documents, build_read_options
from topicdice.runtime.thread_pool import ThreadPool, split_range
from topicdice.tasks.search.collection import Arrays, Collection
from topicdice.tasks.search.dense import DenseIndex, encode_documents
from topicdice.tasks.search.hybrid import TOP_TOPIC_COUNT
from topicdice.tasks.search.methods import Layout, MethodSettings, SearchMethod
from topicdice.tasks.search.source import PREFIX_BYTES, DocumentSource, extract_prefixes
from topicdice.text.embeddings import Encoder
from topicdice.text.terms import TermCounter

_DOCUMENTS_PER_BATCH = 20_000
_LAYOUT: Layout = {
    "starts": (f"S{PREFIX_BYTES}", "D"),
    "bounds": (np.int32, "V"),
    "documents": (np.int32, "C"),
    "counts": (np.float32, "C"),
}


@dataclass
class IndexContents:
    source: DocumentSource
    terms: TermCounter
    method: SearchMethod
    ids: list[str]
    prefixes: NDArray[np.bytes_]
    documents: Collection
    dense: DenseIndex | None

    @cached_property
    def row_indices(self) -> dict[str, int]:
        return dict(zip(self.ids, count()))

    def add_documents(self, documents: Documents, thread_pool: ThreadPool) -> Self:
        """Return a copy with additional documents."""
        new_terms: dict[str, int] = {}
        counts = self.terms.count_documents(documents.texts, new_terms, thread_pool)
        if dense := self.dense:
            embeddings = encode_documents(dense.encoder, documents.texts, self.terms, thread_pool.thread_count)
            dense = replace(dense, vectors=np.concatenate([dense.vectors, embeddings]))
        previous_counts = self.documents.counts.tocsr()
        previous_counts.resize(previous_counts.shape[0], counts.shape[1])
        vectors = concatenate_vectors([self.documents.vectors, embed_in_batches(self.method, counts, thread_pool)])
        return replace(
            self,
            terms=replace(self.terms, columns=self.terms.columns | new_terms),
            ids=self.ids + documents.ids,
            prefixes=np.concatenate([self.prefixes, extract_prefixes(documents.texts, self.terms)]),
            documents=Collection(sp.vstack([previous_counts, counts], format="csr").tocsc(), vectors),
            dense=dense,
        )

    def to_archive(self) -> tuple[dict[str, Any], Arrays]:
        counts, options = self.documents.counts, self.source.default_options
        header: dict[str, Any] = {
            "reading": {
                "text": options.text,
                "id": options.id,
                "sheet": options.sheet,
                "header": options.header,
                "encoding": options.encoding,
            },
            "titles": self.source.includes_titles,
            "terms": self.terms.to_json(),
            "ids": self.ids,
            "ranking": self.method.settings.ranking.to_json(),
        }
        indptr, documents = (indices.astype(np.int32, copy=False) for indices in (counts.indptr, counts.indices))
        arrays = {"bounds": indptr, "documents": documents, "counts": counts.data, "starts": self.prefixes}
        if self.dense:
            header["encoder"] = {"model": self.dense.encoder.model, "fingerprint": self.dense.fingerprint}
            arrays["embeddings"] = self.dense.vectors
        return header, arrays | self.method.model | self.documents.vectors

    @classmethod
    def from_archive(
        cls, method_class: type[SearchMethod], settings: MethodSettings, header: dict[str, Any], arrays: Arrays
    ) -> Self:
        """Invert `to_archive`. Raise one of `CORRUPT_FILE_ERRORS` if `header` and `arrays` are inconsistent."""
        terms, ids = TermCounter.from_json(header["terms"]), header["ids"]
        if not isinstance(ids, list) or set(map(type, ids)) != {str}:
            raise TypeError("ids must be a list of strings")
        axis_sizes = {"D": len(ids), "T": TOP_TOPIC_COUNT}
        _check_layout(_LAYOUT | method_class.model_layout | method_class.vector_layout, arrays, axis_sizes)
        model = {name: arrays[name] for name in method_class.model_layout}
        if model and not (
            model["sizes"].min() > 0
            and model["sizes"].sum(dtype=np.int64) == axis_sizes["K"]
            and model["sizes"].max() == axis_sizes.get("A", model["sizes"].max())
            and (np.diff(model["words"].astype(np.int64), prepend=-1, append=len(terms.columns)) > 0).all()
            and np.max(arrays.get("main_topics", 0)) < axis_sizes["K"]
        ):
            raise ValueError("the model arrays are inconsistent with the terms or the document vectors")
        documents = Collection(
            _decode_counts(arrays, (len(ids), len(terms.columns))),
            {name: arrays[name] for name in method_class.vector_layout},
        )
        source = DocumentSource(build_read_options(**header["reading"]), bool(header["titles"]))
        dense = _decode_dense_index(header["encoder"], arrays, len(ids)) if "encoder" in header else None
        return cls(source, terms, method_class(settings, model), ids, arrays["starts"], documents, dense)


def embed_in_batches(method: SearchMethod, counts: sp.csr_array, thread_pool: ThreadPool) -> Arrays:
    """Compute the per-document vectors of `method` in batches."""
    return concatenate_vectors(
        [
            method.embed_documents(counts[span], thread_pool)
            for span in split_range(counts.shape[0], _DOCUMENTS_PER_BATCH)
        ]
    )


def concatenate_vectors(batches: list[Arrays]) -> Arrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _check_layout(layout: Layout, arrays: Arrays, axis_sizes: dict[str, int]) -> None:
    for name, (dtype, axes) in layout.items():
        array = arrays[name]
        if array.dtype != dtype or not array.size or not array.flags.c_contiguous:
            raise ValueError(f"{name} must be a non-empty C-contiguous array of dtype {dtype}")
        if any(axis_sizes.setdefault(axis, size) != size for axis, size in zip(axes, array.shape, strict=True)):
            raise ValueError(f"{name} has the inconsistent shape {array.shape}")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"{name} contains non-finite values")


def _decode_dense_index(encoder_header: dict[str, Any], arrays: Arrays, document_count: int) -> DenseIndex:
    model, fingerprint = encoder_header["model"], encoder_header["fingerprint"]
    if not (isinstance(model, str) and isinstance(fingerprint, str) and fingerprint.isalnum()):
        raise TypeError("the encoder's model and fingerprint must be strings")
    _check_layout({"embeddings": (np.float32, "DE")}, arrays, {"D": document_count})
    return DenseIndex(Encoder(model, fingerprint=fingerprint), fingerprint, arrays["embeddings"])


def _decode_counts(arrays: Arrays, shape: tuple[int, int]) -> sp.csc_array:
    indptr, documents, counts = arrays["bounds"], arrays["documents"], arrays["counts"]
    if indptr.min() < 0 or indptr[-1] != len(counts) or counts.min() <= 0:
        raise ValueError("the column offsets are out of range, or a count is not positive")
    matrix = sp.csc_array((counts, documents, indptr), shape=shape)
    matrix.check_format()
    if not matrix.has_canonical_format:
        raise ValueError("the document indices of a term are not strictly ascending")
    return matrix
