import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context

import topicdice as td

TEXTS = [f"{a} {b}" for a in ("red fox runs", "blue hen eats", "grey cat naps") for b in ("north", "south", "home")]


@pytest.mark.filterwarnings("ignore:In so few documents")
@pytest.mark.parametrize("transform_output", ["pandas", "polars"])
def test_results_are_invariant_to_sklearn_transform_output(transform_output, tmp_path):
    def compute_results():
        model = td.TopicModel(td.LDA(2, random_state=0)).fit(TEXTS)
        model.write(tmp_path, overwrite=True)
        model.evaluate(TEXTS)
        tree = td.HPLSA(tree=(2,), random_state=0).fit(counts := td.Vectorizer().fit_transform(TEXTS))
        return model.doc_topic_, model.perplexity(TEXTS), tree.predict(counts), tree.node_probabilities(counts)

    with config_context(transform_output=transform_output):
        configured_results = compute_results()
    for actual, expected in zip(configured_results, compute_results(), strict=True):
        assert_array_equal(actual, expected)
