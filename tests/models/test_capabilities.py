import numpy as np
import pytest
from sklearn.decomposition import NMF
from sklearn.preprocessing import Normalizer

import topicdice as td
from topicdice.models.capabilities import DEFAULT_CELL_BYTES, get_capabilities


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (td.LDA(3), {"partitions", "guided_priors"}),
        (td.LDA(3, batch_size=10), {"guided_priors"}),
        (td.PLSA(3), {"partitions", "guided_priors"}),
        (td.UnigramMixture(3), {"partitions"}),
        (td.MASHA(), {"labels"}),
        (td.Unigram(), set()),
        (NMF(3), set()),
    ],
)
def test_reports_the_inputs_that_fit_accepts(estimator, expected):
    capabilities = get_capabilities(estimator)._asdict()
    assert {name for name in ("partitions", "labels", "guided_priors") if capabilities[f"accepts_{name}"]} == expected


def test_a_third_party_estimator_gets_defaults():
    capabilities = get_capabilities(Normalizer())
    capabilities.check_parameters()
    assert (capabilities.topic_count, capabilities.n_jobs, capabilities.tree) == (1, 1, None)
    assert not (capabilities.has_topic_count or capabilities.has_n_jobs or capabilities.can_sample)
    assert capabilities.estimate_cell_bytes(100) == DEFAULT_CELL_BYTES


def test_an_automatic_topic_count_is_unresolved():
    capabilities = get_capabilities(td.LDA("auto"))
    assert capabilities.selects_topic_count and capabilities.topic_count is None
    assert capabilities.estimate_cell_bytes(100) == DEFAULT_CELL_BYTES


def test_exposes_fitted_attributes():
    model = td.LDA(2, method="variational", random_state=0).fit(np.eye(4))
    capabilities = get_capabilities(model)
    assert capabilities.topic_sizes is model.topic_sizes_ and capabilities.doc_topic_prior is model.doc_topic_prior_
    assert capabilities.estimate_cell_bytes(100) == 0
