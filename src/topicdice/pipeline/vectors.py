"""Give each document or passage of a batch its vector, from an encoder or from the user's array."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from topicdice.core.errors import InputError, Parameter
from topicdice.corpus.batch import DocumentBatch
from topicdice.inference.graph_assignment import detect_contentless
from topicdice.text.embeddings import Encoder, check_row_count
from topicdice.text.lexicon import Counts
from topicdice.text.non_answers import find_non_answer_columns
from topicdice.text.vectorizer import Vectorizer

type VectorSource = Encoder | np.ndarray
type BatchCounts = tuple[DocumentBatch, Counts]

EMBEDDINGS = Parameter("embeddings")


def detect_non_answers(counts: Counts, vectorizer: Vectorizer) -> np.ndarray:
    """Return whether each row has only stop words and the words of non-answers. An unknown word is content."""
    word_mask = np.zeros(counts.matrix.shape[1], bool)
    word_mask[find_non_answer_columns(vectorizer.vocabulary_)] = True
    return detect_contentless(counts.matrix, word_mask) & (counts.unknown == 0)


def attach_vectors(
    batches: Iterable[BatchCounts], source: VectorSource, vectorizer: Vectorizer
) -> Iterator[BatchCounts]:
    """Set `vectors` of each batch, and yield it. A non-answer gets the zero vector, which stands for a missing one."""
    document_count = 0
    for batch, counts in batches:
        first_row, document_count = document_count, document_count + len(batch.ids)
        if isinstance(source, Encoder):
            vectors = _encode_texts(batch, source, vectorizer)[batch.row_indices]
        elif batch.rows is not None:
            raise InputError(
                t"{EMBEDDINGS} has a row for each document, but {Parameter('split')} models passages; pass a "
                t"sentence-transformers model instead of the vectors."
            )
        elif document_count > len(source):
            continue  # only count the remaining documents, for the error message
        else:
            vectors = source[first_row:document_count].copy()
        if batch.distinct_texts:
            vectors[detect_non_answers(counts, vectorizer)[batch.row_indices]] = 0
        batch.vectors = vectors
        yield batch, counts
    if not isinstance(source, Encoder):
        check_row_count(source, document_count)


def _encode_texts(batch: DocumentBatch, encoder: Encoder, vectorizer: Vectorizer) -> np.ndarray:
    if batch.ids and not batch.distinct_texts:
        raise InputError(t"A count matrix has no texts to encode; pass its vectors as {EMBEDDINGS}, or pass texts.")
    texts: list[Any] = [text if isinstance(text, str) else " ".join(text) for text in batch.distinct_texts]
    return encoder.encode(texts, vectorizer.n_jobs)
