import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import topicdice as td


@pytest.fixture(scope="session")
def planted():
    """Five well-separated topics over 200 words, and 500 documents sampled from them."""
    topics = td.Dirichlet(np.full(200, 0.05)).sample(5, random_state=0)
    return td.LDA.from_parameters(topics, 0.1).sample(500, 60, random_state=1)


@pytest.fixture(scope="session")
def max_topic_distance():
    def compute_distance(estimated, truth):
        """Return the largest total variation distance between topics after one-to-one matching."""
        distances = abs(estimated[:, None] - truth).sum(axis=2) / 2
        return distances[linear_sum_assignment(distances)].max()

    return compute_distance
