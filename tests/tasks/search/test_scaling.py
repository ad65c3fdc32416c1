import numpy as np
import scipy.sparse as sp

from topicdice.tasks.search import ensemble


def test_training_sample_size_is_independent_of_document_count(monkeypatch):
    monkeypatch.setattr(ensemble, "MAX_SAMPLE_ENTRIES", 2000)
    for document_count in (1000, 10_000):
        counts = sp.csr_array(np.random.default_rng(0).poisson(0.2, (document_count, 50)))
        assert 2000 <= ensemble.sample_training_counts(counts, 0)[0].nnz < 2050
