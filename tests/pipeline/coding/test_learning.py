import numpy as np
import pytest

import topicdice as td
from topicdice.core.errors import InputError
from topicdice.tasks.coding.learning import build_targets

pytestmark = pytest.mark.filterwarnings("ignore:No known words")

FILLERS = ["today", "again", "yesterday", "twice", "sadly", "honestly", "recently", "apparently"]


def list_codes(coding):
    return [[coding.names[code] for code in np.flatnonzero(row)] for row in coding.matrix]


@pytest.mark.parametrize("names", [["Delivery"], ["Packaging"], ["Delivery", "Price"], []])
def test_corrections_extend_to_similar_texts_only(model, reviews, names):
    texts = [f"cable power, crushed wet box {filler}" for filler in FILLERS] + reviews
    before = list_codes(model.code_documents(texts))
    assert before[:8] == [["Battery"]] * 8
    coding = model.code_documents(texts, corrections={1: names, 2: names})
    assert [sorted(codes) for codes in list_codes(coding)] == [names] * 8 + before[8:]
    assert np.flatnonzero(coding.reviewed).tolist() == [0, 1]


def test_copies_take_correction_unless_they_have_their_own(model, reviews):
    coding = model.code_documents(["late parcel"] * 3 + reviews, corrections={1: "Price", 2: "Support"})
    assert list_codes(coding)[:3] == [["Price"], ["Support"], ["Support"]]


def test_review_starts_with_text_that_represents_uncertain_ones(model, reviews):
    texts = reviews + [f"cable crushed box, agent {filler}" for filler in FILLERS] + [""]
    coding = model.code_documents(texts)
    assert 240 <= coding.review_order[0] < 248
    assert coding.uncertainty[-1] == 0


def test_results_do_not_depend_on_thread_count(model, reviews):
    texts = [f"{left} and {right}" for left in reviews[:30] for right in reviews[:30]]
    first, second = (model.set_threads(count).code_documents(texts, corrections={1: "Price"}) for count in (1, 3))
    assert np.array_equal(first.matrix, second.matrix) and np.array_equal(first.uncertainty, second.uncertainty)


@pytest.mark.parametrize("texts", [[""], ["", "?"], ["late"], ["xyz", "abc"], ["late", "late"], [["late"], []]])
def test_tiny_inputs(model, texts):
    assert len(model.code_documents(texts).review_order) == len(texts)
    assert list_codes(model.code_documents(texts, corrections={1: "price"}))[0] == ["Price"]


def test_background_topic_is_no_code(reviews):
    texts = [*reviews, *["no comment", ""] * 10]
    model = td.TopicModel(td.GraphMixture(5, background=True, random_state=0)).fit(texts)
    with pytest.warns(UserWarning, match=r"count as unclear \(4\)"):
        coding = model.code_documents()
    assert len(coding.names) == 4
    assert coding.unclear[240:].all() and not coding.unclear[:240].any()
    assert coding.count_mentions()["mentions"].to_list() == [60, 60, 60, 60, 20]


@pytest.mark.parametrize(
    ("corrections", "message"),
    [({9: "Price"}, "id 9, which 0 documents"), ({1: 3}, "not to 3"), (5, "must be the path")],
)
def test_invalid_corrections(model, corrections, message):
    with pytest.raises(InputError, match=message):
        model.code_documents(["late"], corrections=corrections)


def test_count_matrix_is_refused(model):
    with pytest.raises(InputError, match="no texts to code"):
        model.code_documents(model.vectorizer_.transform(["late"]))


def test_added_code_replaces_rejected_code_of_its_segment():
    probabilities = np.array([[0, 0.9, 0, 0.1], [0, 0.3, 0.7, 0]])
    assert build_targets(probabilities, [0, 2]).tolist() == [[0, 1, 0, 0], [0, 0, 0, 1]]
    assert build_targets(probabilities, [0]).tolist() == [[0, 1, 0, 0], [0, 1, 0, 0]]
