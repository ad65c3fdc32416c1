"""The search index. Loading and searching do not import scikit-learn, which would double the latency."""

from __future__ import annotations  # lets inspect.signature work without the imports for type checking

import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from topicdice.core.errors import InputError, InputWarning, Parameter
from topicdice.core.formatting import format_count
from topicdice.core.topics import find_top_columns
from topicdice.core.types import StrPath
from topicdice.io.archive.container import CORRUPT_FILE_ERRORS, read_archive, write_archive
from topicdice.io.readers.documents import Documents, build_read_options, get_source_paths
from topicdice.io.readers.retrieval import drop_self_hits, escape_trec_id, find_duplicate, read_judgments, read_queries
from topicdice.io.readers.streams import resolve_existing_path
from topicdice.io.writers.output_checks import check_not_inputs
from topicdice.runtime.thread_pool import ThreadPool, check_n_jobs
from topicdice.tasks.search import ARCHIVE_KIND, METHODS, WEIGHTINGS
from topicdice.tasks.search.collection import Arrays, Collection, Query
from topicdice.tasks.search.contents import IndexContents, embed_in_batches
from topicdice.tasks.search.dense import DenseIndex, encode_documents, open_encoder
from topicdice.tasks.search.fisher import FisherMethod
from topicdice.tasks.search.hits import Hit, find_hits
from topicdice.tasks.search.hybrid import HybridMethod
from topicdice.tasks.search.interest import Interest
from topicdice.tasks.search.methods import (
    BM25,
    LSA,
    PLSIQ,
    PLSIU,
    Cosine,
    IndexTrainingData,
    MethodSettings,
    SearchMethod,
)
from topicdice.tasks.search.ranking import RankingSettings
from topicdice.tasks.search.source import DocumentSource, extract_prefixes
from topicdice.text import language as languages
from topicdice.text.terms import TermCounter

if TYPE_CHECKING:
    from topicdice.metrics.retrieval import RetrievalScores

RUN_DEPTH = 1000
MAX_TOTAL_TOPICS = 5000  # summed over all models
_METHOD_CLASSES: dict[str, type[SearchMethod]] = dict(
    zip(METHODS, (HybridMethod, BM25, Cosine, LSA, PLSIU, PLSIQ, FisherMethod), strict=True)
)
_METHOD_PARAMETERS = ("weighting", "word_weight", "inverse_temperature")  # method-specific, like n_components
_STORED_PARAMETERS = ("method", "n_components", *_METHOD_PARAMETERS, "language", "pre_split", "random_state")

Run = dict[str, list[tuple[str, float]]]


@dataclass(eq=False)
class SearchIndex:
    """Search documents by words or by example, including documents that have the query's topic but not its words.

    `data` is any text input of `TopicModel`, with the keywords `text`, `id`, `sheet`, `header` and `encoding`.

    Parameters
    ----------
    method : {"blend", "bm25", "cosine", "lsa", "plsi-u", "plsi-q", "fisher"}, default="blend"
    n_components : int or sequence of int, optional
        The topic count of each model, or the dimensions of LSA. A sequence defines an ensemble of models.
    weighting : {"tfidf", "tf"}, default="tfidf"
    word_weight : float, default=0.5
        The weight of the lexical score. The topic score has weight 1 - word_weight.
    inverse_temperature : float, default=0.72
        As in `PLSA`.
    language : str, default="auto"
        Selects the stop words and the stemmer; "none" selects neither.
    pre_split : bool, default=False
        Split documents and queries only at whitespace. Token lists imply it.
    random_state : int, RandomState, Generator or None, default=0
    n_jobs : int, optional
        The thread count for indexing and for "fisher" queries. None uses all available cores. Results do not change.
    embeddings : str or path, optional
        The name or directory of a sentence-transformers model, which adds dense retrieval to "blend".
    """

    method: str = "blend"
    n_components: int | Sequence[int] | None = None
    weighting: str = "tfidf"
    word_weight: float = 0.5
    inverse_temperature: float = 0.72
    language: str = "auto"
    pre_split: bool = False
    random_state: Any = 0
    n_jobs: int | None = None
    embeddings: StrPath | None = None

    def fit(self, data: Any, **reading: Any) -> Self:
        """Index the documents of `data`, replacing any previous ones. If `text` is omitted, titles are indexed too."""
        from topicdice.models.validation import resolve_seed

        self._check_parameters()
        encoder = None if self.embeddings is None else open_encoder(self.embeddings)
        method_class, source = _METHOD_CLASSES[self.method], DocumentSource()
        documents = source.read_documents(data, **reading)
        _check_ids(documents, {})
        with ThreadPool(self.n_jobs) as thread_pool:
            terms, counts = TermCounter.learn_terms(documents.texts, self.language, self.pre_split, thread_pool)
            if not counts.nnz:
                raise InputError(
                    t"The documents are empty or contain only stop words; check the input and {Parameter('text')}."
                )
            ids, prefixes, dense = documents.ids, extract_prefixes(documents.texts, terms), None
            if encoder:
                embeddings = encode_documents(encoder, documents.texts, terms, self.n_jobs)
                dense = DenseIndex(encoder, encoder.fingerprint, embeddings)
            del documents
            collection = Collection(counts.tocsc(), {})
            collection.row_major_counts = counts
            topic_counts = self._get_topic_counts() or tuple(
                min(topic_count, max(8, len(ids) // 4)) for topic_count in method_class.default_topic_counts
            )
            training_data = IndexTrainingData(
                counts, collection, topic_counts, resolve_seed(self.random_state), thread_pool
            )
            method = method_class.fit(training_data, self._build_settings(RankingSettings()))
            collection.vectors = embed_in_batches(method, counts, thread_pool)
            # This query compiles the kernels before the first search.
            method.score_documents(Query(np.zeros(1, np.int32), np.ones(1)), collection, thread_pool)
        self._fitted_contents = IndexContents(source, terms, method, ids, prefixes, collection, dense)
        self._parameters, self._inputs = self._encode_parameters(), get_source_paths(data)
        _warn_empty_documents(self._contents, 0)
        return self

    def add(self, data: Any, **reading: Any) -> Self:
        """Index additional documents. Their new terms are searchable immediately; the topics are not refitted."""
        contents = self._contents
        numeric_ids = (int(id) for id in contents.ids if id.isdecimal() and len(id) < 19)
        documents = replace(contents.source).read_documents(data, max(len(self), *numeric_ids, 0) + 1, **reading)
        _check_ids(documents, contents.row_indices)
        with ThreadPool(self.n_jobs) as thread_pool:
            self._fitted_contents = contents.add_documents(documents, thread_pool)
        self._inputs = [*self._inputs, *get_source_paths(data)]
        _warn_empty_documents(self._contents, len(contents.ids))
        return self

    def search(
        self, words: Any = None, n: int = 10, *, like: Any = None, examples: Any = None, **reading: Any
    ) -> list[Hit]:
        """Return the top `n` distinct texts for any combination of `words`, indexed ids `like` and texts `examples`.

        The documents of `like` are excluded. An empty result issues a warning. `reading` applies to `examples`.
        """
        _check_request(n, reading)
        contents = self._contents
        interest = Interest(contents, words, like, examples, self.n_jobs, **reading)
        if (scores := interest.score_index()) is None:
            unknown_words_message = (
                "No word of the query is in the index (stop words are not indexed); use other words."
            )
            empty_example_message = "The example is empty or contains only stop words; use another example."
            warnings.warn(
                InputWarning(
                    empty_example_message if words is None and not len(interest.query.words) else unknown_words_message
                ),
                stacklevel=2,
            )
            return []
        scores[interest.rows] = 0
        if not (hits := find_hits(contents, scores, n)):
            warnings.warn(InputWarning("No other document matches a word or a topic of the query."), stacklevel=2)
        return hits

    def run(self, queries: StrPath | Mapping[str, Any], n: int = RUN_DEPTH, **reading: Any) -> Run:
        """Return the top `n` (id, score) pairs, unfiltered, for each query of a file or a mapping from ids to words."""
        _check_request(n, reading)
        if not isinstance(queries, Mapping | str | os.PathLike):
            raise InputError("queries must be a file path, or a mapping such as {'q1': 'battery life'}.")
        warning_messages: list[str] = []
        ids, run = self._contents.ids, {}
        texts = queries if isinstance(queries, Mapping) else read_queries(queries, warning_messages, **reading)
        for query_id, words in texts.items():
            scores = Interest(self._contents, words or "", None, None, self.n_jobs).score_index()
            rows = [] if scores is None else find_top_columns(scores[None], n)[0].tolist()
            run[str(query_id)] = [] if scores is None else [(ids[row], float(scores[row])) for row in rows]
        if unmatched := [query_id for query_id, ranking in run.items() if not ranking]:
            warning_messages.append(
                f"No indexed word, and so no result, for {len(unmatched):,} of the queries, "
                f"such as {unmatched[0]!r:.60}."
            )
        for message in warning_messages:
            warnings.warn(InputWarning(message), stacklevel=2)
        return run

    def evaluate(self, run: Run, qrels: StrPath | Mapping[str, Mapping[str, float]]) -> RetrievalScores:
        """Return MAP, nDCG@10 and nine-point precision of `run`. `qrels` is a file or mapping of judgments."""
        from topicdice.metrics.retrieval import retrieval_scores

        raw_judgments = qrels if isinstance(qrels, Mapping) else read_judgments(qrels)
        resolve_query_id, resolve_document_id = _build_id_resolver(run), _build_id_resolver(self.ids_)
        judgments = {
            resolve_query_id(query_id): {resolve_document_id(id): grades[id] for id in grades}
            for query_id, grades in raw_judgments.items()
        }
        run = drop_self_hits(run, judgments)
        scores = retrieval_scores({query_id: [id for id, _ in ranking] for query_id, ranking in run.items()}, judgments)
        judged_ids = {id for query_id in run for id in judgments.get(query_id, ())}
        missing_ids = sorted(judged_ids - self._contents.row_indices.keys())
        if len(missing_ids) == len(judged_ids):
            raise InputError(
                t"No judged document, such as {missing_ids[0]!r:.60}, is in the index; "
                t"rebuild the index with the correct {Parameter('id')} column."
            )
        if missing_ids:
            message = (
                f"The index lacks {format_count(len(missing_ids), 'judged document')}, which count as not retrieved."
            )
            warnings.warn(InputWarning(message), stacklevel=2)
        if missing_queries := judgments.keys() - run.keys():
            message = f"{len(missing_queries):,} of the judged queries are not in the run, and are ignored."
            warnings.warn(InputWarning(message), stacklevel=2)
        return scores

    def interest(self, words: Any = None, *, like: Any = None, examples: Any = None) -> Interest:
        """Return a standing query, which scores documents without indexing them. `words` may include new terms."""
        interest = Interest(self._contents, words, like, examples, self.n_jobs)
        if interest.is_empty:
            raise InputError(
                t"The query is empty or contains only stop words; pass content words as {Parameter('words')}."
            )
        return interest

    def save(self, path: StrPath) -> None:
        """Write a file for `SearchIndex.load` or `topicdice.load`."""
        header, arrays = self._contents.to_archive()
        check_not_inputs([path], self._inputs)
        write_archive(path, {"kind": ARCHIVE_KIND, "parameters": self._parameters, **header}, arrays)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        header, arrays = read_archive(path) if zipfile.is_zipfile(resolve_existing_path(path)) else ({}, {})
        if header.get("kind") != ARCHIVE_KIND:
            raise InputError(
                f"{path} is not a search index, or is truncated; pass a file written by `topicdice index`."
            )
        try:
            return cls.from_archive(header, arrays)
        except (*CORRUPT_FILE_ERRORS, AttributeError, IndexError, re.error) as error:
            raise InputError(f"The index {path} is corrupt; copy the file again, or rebuild the index.") from error

    @classmethod
    def from_archive(cls, header: dict[str, Any], arrays: Arrays) -> Self:
        index = cls(**header["parameters"])
        settings = index._build_settings(RankingSettings.from_json(header.get("ranking")))
        index._fitted_contents = IndexContents.from_archive(_METHOD_CLASSES[index.method], settings, header, arrays)
        index.embeddings = dense.encoder.model if (dense := index._contents.dense) else None
        index._parameters, index._inputs = header["parameters"], []
        return index

    @property
    def ids_(self) -> list[str]:
        """The document ids, in indexing order."""
        return self._contents.ids

    @property
    def vocabulary_(self) -> dict[str, int]:
        """The column index of each term."""
        return self._contents.terms.columns

    def __len__(self) -> int:
        return len(self._fitted_contents.ids) if hasattr(self, "_fitted_contents") else 0

    @property
    def _contents(self) -> IndexContents:
        if not hasattr(self, "_fitted_contents"):
            raise InputError("The index is empty; call fit first.")
        return self._fitted_contents

    def _get_topic_counts(self) -> tuple[int, ...]:
        return () if self.n_components is None else tuple(np.ravel(np.array(self.n_components, object)).tolist())

    def _build_settings(self, ranking: RankingSettings) -> MethodSettings:
        return MethodSettings(self.weighting, float(self.word_weight), float(self.inverse_temperature), ranking)

    def _encode_parameters(self) -> dict[str, Any]:
        from topicdice.models.serialization import convert_to_json

        return {name: convert_to_json(getattr(self, name)) for name in _STORED_PARAMETERS}

    def _check_parameters(self) -> None:
        from topicdice.models.validation import check_choice, check_integer, check_number, check_seed

        check_choice("method", self.method, METHODS)
        check_choice("weighting", self.weighting, WEIGHTINGS)
        check_number("word_weight", self.word_weight, 0, 1)
        check_number("inverse_temperature", self.inverse_temperature, 0.01, 1)
        for topic_count in self._get_topic_counts():
            check_integer("n_components", topic_count, 1, MAX_TOTAL_TOPICS)
        if sum(self._get_topic_counts()) > MAX_TOTAL_TOPICS:
            raise InputError(
                t"The sum of {Parameter('n_components')} must be at most {MAX_TOTAL_TOPICS:,}, not "
                t"{sum(self._get_topic_counts()):,}."
            )
        check_seed(self.random_state)
        check_n_jobs(self.n_jobs)
        if not languages.is_auto(self.language):
            languages.parse_language_code(self.language)
        overrides = {name: getattr(self, name) != getattr(SearchIndex, name) for name in _METHOD_PARAMETERS}
        overrides["embeddings"] = self.embeddings is not None
        for name, is_overridden in ({"n_components": bool(self._get_topic_counts())} | overrides).items():
            if is_overridden and name not in _METHOD_CLASSES[self.method].supported_parameters:
                raise InputError(t"{Parameter(name)} does not apply to {Parameter('method')} {self.method!r}; omit it.")


def _build_id_resolver(ids: Iterable[str]) -> Callable[[Any], str]:
    """Return a function that maps a judgment's id, which may be a number or TREC-escaped, to its entry in `ids`."""
    canonical_ids = {escape_trec_id(id): id for id in ids} | {id: id for id in ids}
    return lambda id: canonical_ids.get(str(id), str(id))


def _check_request(n: Any, read_options: dict[str, Any]) -> None:
    build_read_options(**read_options)  # rejects unknown keywords, even if no file is read
    if not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"n, the number of results, must be an integer of at least 1, not {n!r}.")


def _check_ids(documents: Documents, existing_ids: Mapping[str, int]) -> None:
    if not documents.ids:
        raise InputError("The input has no documents; pass at least one text.")
    if "" in documents.ids:
        raise InputError(
            t"Document {documents.ids.index('') + 1} has no id; "
            t"add one, or specify another column with {Parameter('id')}."
        )
    if (duplicate_id := find_duplicate(documents.ids)) is not None:
        raise InputError(
            t"Several documents have the id {duplicate_id!r:.80}; "
            t"make the ids unique, or specify another column with {Parameter('id')}."
        )
    if conflicting_id := next(filter(existing_ids.__contains__, documents.ids), None):
        raise InputError(f"The index already has a document {conflicting_id!r:.80}; omit it, or assign it another id.")


def _warn_empty_documents(contents: IndexContents, start_row: int) -> None:
    is_empty = contents.documents.lengths[start_row:] == 0
    if contents.dense:
        is_empty &= ~contents.dense.vectors[start_row:].any(axis=1)
    if empty_count := int(is_empty.sum()):
        message = f"No words in {empty_count:,} of {format_count(len(is_empty), 'document')}; no query matches them."
        warnings.warn(InputWarning(message), stacklevel=3)
