"""Run a sentence-transformers model on the CPU, on texts of any length. Importing this module imports PyTorch."""

import re
import threading
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from transformers.utils import logging as transformers_logging

from topicdice.core.errors import InputError, Parameter
from topicdice.runtime.thread_pool import ThreadPool

MAX_WINDOW_TOKENS = 512  # attention is quadratic in the window length
_BATCH_TOKENS = 768  # the activations of a batch fit in a core's cache
_WINDOW_FILL = 0.92  # the expected fraction of the token limit, so that a window rarely needs a second split
_BOUNDARY_SEARCH_CHARACTERS = 30
_BOUNDARY = re.compile(r"[\s。！？，；]")


class SentenceModel:
    def __init__(self, directory: Path, name: str) -> None:
        had_progress_bar = transformers_logging.is_progress_bar_enabled()
        transformers_logging.disable_progress_bar()
        try:
            model = SentenceTransformer(str(directory), device="cpu", local_files_only=True, trust_remote_code=False)
        except Exception as error:  # each file format raises its own exception types
            needs_code = "trust_remote_code" in str(error)
            cause = "it requires custom code, which is never run" if needs_code else str(error).partition("\n")[0]
            raise InputError(
                t"Cannot load the {Parameter('embeddings')} model {name} ({cause:.200}); "
                t"pass another model, or a .npy file of its vectors."
            ) from error
        finally:
            if had_progress_bar:
                transformers_logging.enable_progress_bar()
        self._model = model.float().eval()
        self._tokenizer_lock = threading.Lock()  # a call modifies the tokenizer's padding and truncation settings

    def encode_texts(self, texts: list[str], prompt: str, thread_pool: ThreadPool) -> NDArray[np.float32]:
        """Return, for each text, the sum of the unit vectors of its windows, weighted by their token counts.

        Each thread runs whole batches, which scales better than PyTorch's parallelism within an operator, and makes
        the result independent of the thread count.
        """
        windows = sorted(self._split_windows(list(enumerate(texts)), prompt))
        token_counts, rows, window_texts = zip(*windows, strict=True)

        def encode_batch(batch: slice) -> NDArray:
            with self._tokenizer_lock:
                features = self._model.preprocess(list(window_texts[batch]), prompt=prompt or None)
            with torch.inference_mode():
                return torch.nn.functional.normalize(self._model(features)["sentence_embedding"]).numpy()

        previous_thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            window_vectors = np.concatenate(thread_pool.map(encode_batch, list(_split_batches(token_counts))))
        finally:
            torch.set_num_threads(previous_thread_count)
        vectors = np.zeros((len(texts), window_vectors.shape[1]), np.float32)
        np.add.at(vectors, list(rows), window_vectors * np.array(token_counts, np.float32)[:, None])
        return vectors

    def _split_windows(self, items: list[tuple[int, str]], prompt: str) -> Iterator[tuple[int, int, str]]:
        """Yield (token count, row, window) for each (row, text), so that the model truncates no window."""
        tokenizer = self._model.tokenizer
        if not callable(tokenizer):  # static word embeddings have no length limit
            yield from ((len(text) // 4 + 1, row, text) for row, text in items)
            return
        max_tokens = min(self._model.max_seq_length or MAX_WINDOW_TOKENS, MAX_WINDOW_TOKENS)
        while items:
            with self._tokenizer_lock:
                token_ids = tokenizer([prompt + text for _, text in items], verbose=False)["input_ids"]
            pending: list[tuple[int, str]] = []
            for (row, text), token_count in zip(items, map(len, token_ids), strict=True):
                if token_count <= max_tokens or len(text) < 2:
                    yield token_count, row, text
                else:
                    window_count = min(len(text), int(token_count / (_WINDOW_FILL * max_tokens)) + 1)
                    pending += ((row, window) for window in _split_text(text, window_count))
            items = pending


def _split_text(text: str, window_count: int) -> list[str]:
    """Split `text` into `window_count` substrings of similar length, at word boundaries where there are any."""
    offsets = [len(text) * index // window_count for index in range(window_count + 1)]
    for index in range(1, window_count):
        search_end = min(offsets[index] + _BOUNDARY_SEARCH_CHARACTERS, offsets[index + 1] - 1)
        if boundary := _BOUNDARY.search(text, offsets[index], search_end):
            offsets[index] = boundary.end()
    return [text[start:stop] for start, stop in pairwise(offsets)]


def _split_batches(token_counts: tuple[int, ...]) -> Iterator[slice]:
    """Yield slices of the ascending `token_counts` that have at most _BATCH_TOKENS tokens after padding."""
    start = 0
    for index, token_count in enumerate(token_counts):
        if (index - start + 1) * token_count > _BATCH_TOKENS and index > start:
            yield slice(start, index)
            start = index
    yield slice(start, len(token_counts))
