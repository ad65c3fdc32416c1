import numpy as np
import pytest

import topicdice as td


def sample_synthetic_counts(topic_count):
    model = td.LDA.from_parameters(np.ones((topic_count, 60 * topic_count)), 0.08, 0.02)
    return model.sample(80 * topic_count + 200, 60, new_topics=True, random_state=0).counts


@pytest.mark.parametrize("topic_count", [2, 5, 13, 27])
def test_search_recovers_true_topic_count_within_fit_limit(topic_count):
    choice = td.choose_topics(td.LDA(random_state=0), sample_synthetic_counts(topic_count))
    assert abs(choice.recommended - topic_count) <= 0.15 * topic_count
    assert len(choice.trials) <= 11


def test_explicit_candidates_use_one_split_and_print_score_directions():
    X = sample_synthetic_counts(5)
    choice = td.choose_topics(td.LDA(random_state=0), X, [20, 2, 10, 5])
    assert [trial.topics for trial in choice.trials] == [2, 5, 10, 20] and choice.recommended == 5
    assert choice.trials[1] == td.choose_topics(td.LDA(random_state=0), X, [5]).trials[0]
    assert all(text in str(choice) for text in ("Lower is better", "higher is better", "from 2 to 5", "on to 10"))


@pytest.mark.parametrize(
    ("estimator", "X", "candidates", "message"),
    [
        (td.Unigram(), np.ones((20, 5)), None, "one topic"),
        (td.LDA(), np.ones((5, 5)), None, "requires 10 non-empty documents"),
        (td.LDA(), np.eye(20), None, "too few words in common"),
        (td.LDA(), np.ones((20, 5)), [0], "candidates must be .* not 0"),
    ],
)
def test_rejects_invalid_selection_input(estimator, X, candidates, message):
    with pytest.raises(td.InputError, match=message):
        td.choose_topics(estimator, X, candidates)
