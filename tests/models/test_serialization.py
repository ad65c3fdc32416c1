from pathlib import Path

import numpy as np
import pytest

import topicdice as td
from topicdice.models.serialization import decode_estimator, encode_estimator


@pytest.fixture
def fitted_model():
    model = td.LDA(2, doc_topic_prior=np.array([0.1, 0.2]), method="gibbs", random_state=np.random.RandomState(0))
    return model.fit(np.eye(4) * 3)


def test_loads_an_estimator_of_format_1():
    model = td.load(Path(__file__).parents[1] / "samples" / "format-1-estimator.topicdice")
    X = np.kron(np.eye(2), np.full((3, 2), 4))
    assert model.transform(X).argmax(axis=1).tolist() == model.doc_topic_.argmax(axis=1).tolist()
    assert model.log_joint(X, model.token_topics_) == pytest.approx(model.log_joint_)


def test_per_document_results_are_encoded_only_on_request(fitted_model):
    assert {"doc_topic_", "token_topics_"} == encode_estimator(fitted_model, include_documents=True)[
        1
    ].keys() - encode_estimator(fitted_model, include_documents=False)[1]
    assert decode_estimator(*encode_estimator(fitted_model, include_documents=False)).get_params()[
        "doc_topic_prior"
    ] == [0.1, 0.2]


@pytest.mark.parametrize(
    "corrupt_results",
    [
        lambda description, arrays: arrays.pop("components_"),
        lambda description, arrays: arrays.update(doc_topic_prior_=np.ones(3)),
        lambda description, arrays: arrays.update(components_=np.full((2, 4), np.nan)),
        lambda description, arrays: arrays.update(components_=np.ones((2, 4))),
        lambda description, arrays: description.update({"class": "os.system"}),
        lambda description, arrays: description["parameters"].update(tol="x"),
        lambda description, arrays: description["results"].update(method_="x"),
        lambda description, arrays: description["results"].update(topic_word_prior_=-1),
    ],
)
def test_rejects_inconsistent_results(fitted_model, corrupt_results):
    description, arrays = encode_estimator(fitted_model, include_documents=True)
    corrupt_results(description, arrays)
    with pytest.raises(td.InputError, match="damaged"):
        decode_estimator(description, arrays)


@pytest.mark.parametrize(
    "model",
    [
        td.Unigram.from_parameters([1, 2]),
        td.BayesianUnigram.from_parameters([1, 2]),
        td.UnigramMixture.from_parameters([[1, 2], [2, 1]], [1, 1]),
        td.PLSA.from_nmf([[1, 2]], [[1, 2], [2, 1]]),
        td.LDA.from_parameters([[1, 2], [2, 1]]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_made_from_parameters_can_be_saved(model, tmp_path):
    model.save(tmp_path / "model")
    assert (td.load(tmp_path / "model").transform([[3, 1]]) == model.transform([[3, 1]])).all()
