import errno
import os
import pickle
import re

import numpy as np
import psutil
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from polars import read_csv

import topicdice as td
from topicdice.cli import main
from topicdice.corpus import factory, memory_budget
from topicdice.pipeline import assignment
from topicdice.runtime import batch_store
from topicdice.text import shards, vocabulary

pytestmark = [pytest.mark.usefixtures("small_shards"), pytest.mark.filterwarnings("ignore:No known words")]


def build_lda(**settings):
    return td.LDA(5, max_iter=8, random_state=0, **settings)


def read_result_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.name != ".topicdice-manifest.json"}


def list_open_descriptors(directory):
    """Return this process's open file descriptors under `directory`, including those of unlinked files."""
    links = (f"/proc/self/fd/{descriptor}" for descriptor in os.listdir("/proc/self/fd"))  # noqa: PTH208
    return [link for link in links if os.path.realpath(link).startswith(str(directory))]


@pytest.mark.parametrize(
    "options",
    [
        "--by stars --by shop",
        "--model plsa --max-iter 24",
        "--model plsa --method hybrid --inverse-temperature 1",
        "--method gibbs --split 20",
        "--model mixture --raw",
        "--model graph",
        "--runs 2 --min-df 4 --max-features 200",
        "--batch-size 500 --max-iter 2",
    ],
)
def test_streamed_and_in_memory_fits_write_identical_files(options, reviews_path, tmp_path):
    command = ["fit", str(reviews_path), "--model", "lda", "--topics", "5", "--max-iter", "8"]
    command += [*options.split(), "--out"]
    assert main([*command, str(tmp_path / "memory")]) == 0
    assert main([*command, str(tmp_path / "disk"), "--memory", "2GB", "--threads", "1"]) == 0
    streamed, in_memory = read_result_files(tmp_path / "disk"), read_result_files(tmp_path / "memory")
    assert len(streamed.pop("report.html")) == pytest.approx(
        len(in_memory.pop("report.html")), rel=0.01
    )  # rounding differs
    assert streamed == in_memory
    assert sorted(path.name for path in tmp_path.iterdir()) == ["disk", "memory"]


@pytest.mark.parametrize("input_type", ["texts", "token lists", "counts"])
def test_each_input_type_streams_and_loads_results_lazily(input_type, review_records):
    texts = [row["text"] for row in review_records]
    data = {"texts": texts, "token lists": [text.split() for text in texts]}.get(input_type)
    data = td.Vectorizer().fit_transform(texts) if data is None else data
    model = td.TopicModel(build_lda(method="variational"))
    in_memory_model = pickle.loads(pickle.dumps(model.fit(data)))
    model.fit(iter(data) if input_type == "texts" else data, memory="2GB")
    assert "results" not in vars(model._state.training) and not hasattr(model.estimator_, "doc_topic_")
    assert model.vocabulary_ == in_memory_model.vocabulary_ and model.summary_ == in_memory_model.summary_
    assert input_type != "texts" or "climate_change" in model.vocabulary_
    assert pickle.loads(pickle.dumps(model)).top_documents(0) == in_memory_model.top_documents(0)
    assert_array_equal(model.doc_topic_, in_memory_model.doc_topic_)
    assert model.top_documents(2) == in_memory_model.top_documents(2)


def test_streamed_refresh_with_seed_words_matches_in_memory_refresh(review_records):
    texts = [row["text"] for row in review_records]
    previous_model = td.TopicModel(build_lda(seed_words={"power": ["battery"]})).fit(texts[:300])
    in_memory, streamed = (
        previous_model.refresh(texts[300:], **memory_options) for memory_options in ({}, {"memory": "2GB"})
    )
    assert_array_equal(streamed.components_, in_memory.components_)
    assert streamed.changes_ == in_memory.changes_


def test_corpus_exceeding_available_memory_streams_automatically(reviews_path, monkeypatch):
    in_memory_model = td.TopicModel(build_lda()).fit(reviews_path)
    monkeypatch.setattr(factory, "get_usable_bytes", lambda: 2 * memory_budget.BASE_BYTES + 100_000)
    model = td.TopicModel(build_lda()).fit(reviews_path)
    assert in_memory_model._state.training.corpus.is_in_memory and not model._state.training.corpus.is_in_memory
    assert_array_equal(model.components_, in_memory_model.components_)


def test_streaming_threshold_decreases_with_topic_count():
    assert memory_budget.is_safe_in_memory(100e6, td.LDA(20), 10**9)
    assert not memory_budget.is_safe_in_memory(100e6, td.LDA(400), 10**9)


@pytest.mark.parametrize("weight", ["documents", "tokens"])
def test_streamed_group_tables_match_in_memory_tables(weight, reviews_path, tmp_path):
    model = td.TopicModel(build_lda()).fit(reviews_path, by=["shop", "stars"], memory="2GB")
    model.write(tmp_path / "streamed", weight=weight)
    proportions, means = (
        model.shares_by("shop", reviews_path, weight=weight),
        model.means_by_topic("stars", reviews_path, weight=weight),
    )
    for name, mean_column, expected in (("by_shop.csv", "share", proportions), ("by_stars.means.csv", "mean", means)):
        actual = read_csv(tmp_path / "streamed" / name)
        assert_allclose(
            actual.select(mean_column, "low", "high"), expected.select(mean_column, "low", "high"), atol=1e-6
        )


@pytest.mark.skipif(not psutil.LINUX, reason="requires /proc")
def test_shard_files_are_unlinked_and_released_on_deletion_or_failure(reviews_path, tmp_path, monkeypatch):
    model = td.TopicModel(build_lda()).fit(reviews_path, memory="2GB", scratch=tmp_path)
    assert list_open_descriptors(tmp_path) and not list(tmp_path.iterdir())
    assert all(os.stat(link).st_mode & 0o077 == 0 for link in list_open_descriptors(tmp_path))  # noqa: PTH116
    del model
    assert not list_open_descriptors(tmp_path)

    def raise_enospc(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.delenv("TMPDIR", raising=False)
    monkeypatch.setattr(batch_store.SpillFile, "free_extent", raise_enospc)
    assert main(["fit", str(reviews_path), "--memory", "2GB", "--out", str(tmp_path / "out")]) == 2
    assert not list(tmp_path.iterdir())


@pytest.fixture
def fixed_baseline_memory(monkeypatch):
    """Fix the baseline memory estimate at 350 MB, independent of the core count and of previous tests."""
    monkeypatch.setattr(memory_budget.MemoryBudget, "_base_bytes", 350e6)


@pytest.mark.usefixtures("fixed_baseline_memory")
@pytest.mark.parametrize(
    ("settings", "memory_limit", "message"),
    [
        ({}, "lots", "a size such as"),
        ({}, "100", "needs at least"),
        ({"n_components": 10_000}, "400MB", "10,000 topics over 20,000 words need about"),
        ({"n_components": "auto"}, "400MB", "100 topics over 20,000 words need about"),
        ({"n_components": 1000, "batch_size": 10}, "400MB", "Online LDA needs all the counts in memory"),
    ],
)
def test_rejects_invalid_or_insufficient_memory_limit(settings, memory_limit, message):
    with pytest.raises(td.InputError, match=message):
        td.TopicModel(td.LDA(**settings)).fit(sp.eye_array(3, 20_000).tocsr(), memory=memory_limit)


@pytest.mark.usefixtures("fixed_baseline_memory")
def test_rejects_large_file_in_non_streamable_format(tmp_path):
    with (tmp_path / "texts.json").open("wb") as file:
        file.truncate(10**8)
    with pytest.raises(td.InputError, match=r"texts\.json has a format that is read at once"):
        td.TopicModel().fit(tmp_path / "texts.json", memory="500MB")


@pytest.mark.parametrize(
    ("data", "message"),
    [([], "no documents"), (["", ""], "No words are left"), (np.zeros((3, 4)), "Every document is empty")],
)
def test_streamed_fit_rejects_empty_input(data, message):
    with pytest.raises(td.InputError, match=message):
        td.TopicModel().fit(data, memory="1GB")


@pytest.fixture(scope="module")
def texts_with_codes(review_records):
    """Texts in which most tokens are random codes with frequency 1 (60,000 codes in total)."""
    letters = np.random.default_rng(0).choice(list("bdfgklmnprt"), (len(review_records), 40, 10))
    return [" ".join([row["text"], *map("".join, codes)]) for row, codes in zip(review_records, letters, strict=True)]


@pytest.mark.parametrize("min_df", ["auto", 2, 0.01])
def test_frequency_filter_drops_rare_forms_without_changing_model(min_df, texts_with_codes, monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_RARE_TOKENS", 10_000)
    monkeypatch.setattr(shards, "_MAX_BUCKETS", 2**16)  # a single filter pass would admit over 30,000 codes
    monkeypatch.setattr(memory_budget, "_FORM_BYTES", (2e9 - memory_budget.BASE_BYTES) / 10_000)
    model = td.TopicModel(build_lda(), vectorizer=td.Vectorizer(min_df=min_df))
    in_memory_model = pickle.loads(pickle.dumps(model.fit(texts_with_codes)))
    model.fit(texts_with_codes, memory="2GB")
    assert model.vocabulary_ == in_memory_model.vocabulary_ and 300 <= len(model.vocabulary_) < 3000
    assert_array_equal(model.components_, in_memory_model.components_)


def test_rare_forms_are_retained_if_they_dominate_small_corpus(texts_with_codes):
    in_memory, streamed = (
        td.TopicModel(build_lda()).fit(texts_with_codes, **memory_options) for memory_options in ({}, {"memory": "2GB"})
    )
    assert streamed.vocabulary_ == in_memory.vocabulary_ and len(streamed.vocabulary_) > 50_000


@pytest.mark.usefixtures("fixed_baseline_memory")
def test_rejects_vocabulary_exceeding_memory_limit(texts_with_codes):
    with pytest.raises(td.InputError, match="different words, too many for 365MB"):
        td.TopicModel(build_lda(), td.Vectorizer(raw=True)).fit(texts_with_codes, memory="365MB")


@pytest.mark.usefixtures("fixed_baseline_memory")
def test_memory_error_names_oversized_document():
    with pytest.raises(td.InputError, match=r"needs about 440MB .* split document '2' into several"):
        td.TopicModel().fit(["red fox", "blue hen, " * 10**6], memory="400MB")


@pytest.mark.usefixtures("fixed_baseline_memory")
def test_memory_estimate_includes_non_text_columns(tmp_path):
    rows = [{"text": f"red fox {row}", "page": "x" * 10**5} for row in range(100)]
    with pytest.raises(td.InputError, match=r"Reading these documents needs about 390MB .* raise memory\.$"):
        td.TopicModel().fit(rows, text="text", memory="380MB")
    model = td.TopicModel(build_lda(), td.Vectorizer(raw=True)).fit(rows, text="text", memory="400MB")
    model._state.training.corpus.budget.limit = memory_budget.BASE_BYTES + 10**7
    with pytest.raises(td.InputError, match="all results but the workbook"):
        model.write(tmp_path, excel=True)


@pytest.mark.usefixtures("fixed_baseline_memory")
def test_memory_estimate_includes_report(reviews_path):
    with pytest.raises(td.InputError, match="4,000 topics over 10 words need about 8"):  # pairwise topic distances
        td.TopicModel(td.LDA(4000)).fit(np.eye(10), memory="800MB")
    td.TopicModel(build_lda()).fit(reviews_path, memory="390MB")
    with pytest.raises(td.InputError, match="need about"):
        td.TopicModel(build_lda()).fit(reviews_path, by="shop", memory="390MB")


@pytest.mark.skipif(not psutil.POSIX, reason="counts file descriptors")
def test_loading_results_retains_no_file_descriptor_per_shard(review_records, monkeypatch):
    monkeypatch.setattr(memory_budget, "compute_max_batch_rows", lambda _: 110)
    model = td.TopicModel(build_lda()).fit([row["text"] for row in review_records], memory="2GB")
    monkeypatch.setattr(assignment, "concatenate_results", lambda *_: psutil.Process().num_fds())
    assert model.results_ <= psutil.Process().num_fds()


@pytest.mark.usefixtures("fixed_baseline_memory")
def test_memory_error_suggests_fewer_topics_only_if_effective():
    with pytest.raises(td.InputError, match="raise memory, or lower n_components"):
        td.TopicModel(td.LDA(1000)).fit(sp.eye_array(3, 20_000).tocsr(), memory="360MB")
    with pytest.raises(td.InputError, match=r"raise memory\.$"):
        td.TopicModel(td.LDA(2)).fit(np.ones((5000, 100)), memory="360MB")


@pytest.mark.parametrize("split", [5, "paragraphs"])
def test_shard_row_limit_applies_to_passages(split, review_records, monkeypatch):
    texts = [row["text"].replace("a ", "a.\n", 8) for row in review_records]
    sizes, build_shard = [], shards.Shard.from_documents
    monkeypatch.setattr(memory_budget, "compute_max_batch_rows", lambda _: 300)
    monkeypatch.setattr(
        shards.Shard,
        "from_documents",
        lambda batch, *arguments: sizes.append(len(batch)) or build_shard(batch, *arguments),
    )
    td.TopicModel(build_lda(), split=split).fit(texts, memory="2GB")
    assert sum(sizes) > 4 * len(texts) and max(sizes) < 450


@pytest.mark.usefixtures("fixed_baseline_memory")
def test_memory_size_suggested_by_error_is_sufficient():
    model, counts = td.TopicModel(td.LDA(150, max_iter=1)), sp.eye_array(3, 20_000).tocsr()
    with pytest.raises(td.InputError, match="need about") as error_info:
        model.fit(counts, memory="380MB")
    with pytest.warns(UserWarning, match="more topics"):
        model.fit(counts, memory=re.search(r"about (\S+)", str(error_info.value))[1])


@pytest.mark.parametrize("split", [None, 20])
@pytest.mark.parametrize("in_memory", [None, "2GB"])
def test_training_row_indices_identify_the_source_documents(review_records, in_memory, split):
    texts = [row["text"] for row in review_records[:400]] * 2
    model = td.TopicModel(td.LDA(2, max_iter=2), td.Vectorizer(phrases=False), split=split).fit(texts, memory=in_memory)
    corpus = model._state.training.corpus
    training_counts, row_indices = corpus.sample_counts(model.estimator_), corpus.get_training_row_indices()
    source_counts = model.vectorizer_.transform(texts)[row_indices]
    assert row_indices.max() < 400 and training_counts.shape == source_counts.shape
    assert ((training_counts > 0) > (source_counts > 0)).nnz == 0
