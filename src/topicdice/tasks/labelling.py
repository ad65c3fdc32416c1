"""Compute label probabilities from count matrices and a small labelled subset, on arrays."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, logit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC
from sklearn.utils.extmath import randomized_svd

from topicdice.inference.likelihood import drop_empty_columns
from topicdice.models.lda import LDA
from topicdice.runtime.thread_pool import split_range

MAX_TOPICS, MODEL_COUNT, PASS_COUNT, MIN_PROPORTION = 256, 5, 30, 0.005
MAX_DIMENSIONS, LSA_WEIGHT = 96, 0.7
DOCUMENTS_PER_TOPIC = 8
SVM_COST = 3.0  # the SVM's C
INVERSE_TEMPERATURE = 8.0  # converts SVM margins to soft labels for the unlabelled documents
FOLD_COUNT = 5
_SCORES_PER_BATCH = 2**22
_ABSENT_LABEL_PENALTY = 1e3  # subtracted from the score of a label without examples
# Per predictor: the mean and standard deviation of the Gaussian prior on its weight, and the weight's lower bound.
_PREDICTOR_PRIORS = ((2, 3, 0.1), (0, 2, 0), (0, 2, 0), (0, 0.5, -np.inf), (0, 0.5, -np.inf))
_LOG_ODDS_PRIORS = ((1, 0.5, 0), (0, 0.5, -np.inf))


class Features(NamedTuple):
    """Feature matrices whose rows have approximately unit norm."""

    words: Any  # tf-idf
    combined: Any  # tf-idf, topic proportions and LSA coordinates, concatenated


class Predictions(NamedTuple):
    """Predictions, as zero-based label indices."""

    labels: NDArray[np.intp]  # one per document
    confidences: NDArray[np.float64]
    held_out: NDArray[np.intp]  # the cross-validated prediction for each example


def compute_features(all_word_counts: Any, topic_word_counts: Any, seed: int, n_jobs: int | None) -> Features:
    """Compute tf-idf, LSA and LDA features, the last with several topic counts. No labels are used."""
    words = sp.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(all_word_counts.astype(np.float32)))
    max_topic_count = min(MAX_TOPICS, max(words.shape[0] // DOCUMENTS_PER_TOPIC, 2))
    topic_counts = sorted({max(max_topic_count >> shift, 2) for shift in range(MODEL_COUNT)})
    models = (
        LDA(topic_count, max_iter=PASS_COUNT, random_state=seed + topic_count, n_jobs=n_jobs)
        for topic_count in topic_counts
    )
    topic_features = [
        _compute_sqrt_proportions(model.fit(topic_word_counts), topic_word_counts) / len(topic_counts) ** 0.5
        for model in models
    ]
    rank = min(MAX_DIMENSIONS, max_topic_count, *words.shape)
    axes = randomized_svd(words, rank, n_iter=3, random_state=seed % 2**32)[2]
    lsa = sp.csr_array(normalize(words @ axes.T) * LSA_WEIGHT**0.5)
    return Features(words, sp.hstack([words, *topic_features, lsa], "csr", np.float32) / (2 + LSA_WEIGHT) ** 0.5)


def _compute_sqrt_proportions(model: LDA, counts: Any) -> Any:
    """Return the square roots of the topic proportions, with the prior subtracted to make them sparse."""
    lengths, prior = np.asarray(counts.sum(axis=1)).reshape(-1, 1), model.doc_topic_prior_
    proportions = (model.doc_topic_ * (lengths + prior.sum()) - prior) / np.maximum(lengths, 1)
    return normalize(sp.csr_array(np.where(proportions >= MIN_PROPORTION, proportions, 0).astype(np.float32)).sqrt())


def predict_labels(features: Features, rows: NDArray, labels: NDArray, rng: np.random.Generator) -> Predictions:
    """Train on the examples in `rows` and classify all documents. Examples with the same row are in the same fold."""
    distinct_rows, first_indices, inverse_indices = np.unique(rows, return_index=True, return_inverse=True)
    folds = np.empty(len(distinct_rows), np.intp)
    folds[np.lexsort((rng.random(len(distinct_rows)), labels[first_indices]))] = (
        np.arange(len(distinct_rows)) % FOLD_COUNT
    )
    folds, label_count = folds[inverse_indices], int(labels.max()) + 1
    predictors, label_mask = (
        np.zeros((len(rows), label_count, len(_PREDICTOR_PRIORS))),
        np.zeros((len(rows), label_count), bool),
    )
    for fold in np.unique(folds):
        held_out_mask = folds == fold
        classifiers = _BaseClassifiers(features, rows[~held_out_mask], labels[~held_out_mask], label_count)
        predictors[held_out_mask], label_mask[held_out_mask] = (
            classifiers.compute_predictors(rows[held_out_mask]),
            classifiers.example_counts > 0,
        )
    has_training_example = label_mask[np.arange(len(rows)), labels]
    weights = fit_calibration_weights(
        predictors[has_training_example],
        label_mask[has_training_example],
        labels[has_training_example],
        _PREDICTOR_PRIORS,
    )
    held_out, log_odds = _select_top_labels(predictors @ weights - _ABSENT_LABEL_PENALTY * ~label_mask)
    # An example whose label has no other example is always misclassified, so the log-odds are calibrated again.
    correction = fit_calibration_weights(
        log_odds, np.ones((len(rows), 2), bool), (held_out == labels).astype(np.intp), _LOG_ODDS_PRIORS
    )

    classifiers, document_count = _BaseClassifiers(features, rows, labels, label_count), features.words.shape[0]
    predicted_labels, confidences = np.empty(document_count, np.intp), np.empty(document_count)
    for span in split_range(document_count, _SCORES_PER_BATCH // label_count):
        predicted_labels[span], log_odds = _select_top_labels(classifiers.compute_predictors(span) @ weights)
        confidences[span] = softmax(log_odds @ correction, axis=1)[:, 1]
    return Predictions(predicted_labels, confidences, held_out)


def _select_top_labels(scores: NDArray) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return each row's top label, and the predictors of the classes incorrect (0, 0) and correct (log-odds, 1)."""
    log_odds = np.zeros((len(scores), 2, 2))
    log_odds[:, 1, 0], log_odds[:, 1, 1] = logit(softmax(scores, axis=1).max(axis=1).clip(max=1 - 1e-9)), 1
    return scores.argmax(axis=1), log_odds


class _BaseClassifiers:
    """Linear SVMs with and without topic features, and label centroids from the soft labels of the first SVM."""

    def __init__(self, features: Features, rows: NDArray, labels: NDArray, label_count: int) -> None:
        self.features, self.example_counts = features, np.bincount(labels, minlength=label_count)
        self.margins = _compute_margins(features.combined, rows, labels, label_count)
        self.word_margins = _compute_margins(features.words, rows, labels, label_count)
        soft_labels = softmax(INVERSE_TEMPERATURE * self.margins, axis=1)
        soft_labels[rows] = 0
        soft_labels[rows, labels] = 1
        centroids = normalize(features.words.T @ soft_labels, axis=0)
        self.centroids = centroids - centroids.mean(axis=1, keepdims=True)

    def compute_predictors(self, rows: NDArray | slice) -> NDArray[np.float64]:
        """Return documents by labels by predictors: both margins, centroid score, log size, log size times margin."""
        margins, centroid_scores = self.margins[rows], self.features.words[rows] @ self.centroids
        centroid_scores /= np.linalg.norm(centroid_scores, axis=1, keepdims=True) + 0.02
        log_sizes = np.log(np.maximum(self.example_counts, 1))
        log_sizes = np.broadcast_to(log_sizes - np.average(log_sizes, weights=self.example_counts), margins.shape)
        return np.stack(
            [margins, self.word_margins[rows], centroid_scores, log_sizes, log_sizes * margins],
            axis=2,
            dtype=np.float64,
        )


def _compute_margins(features: Any, rows: NDArray, labels: NDArray, label_count: int) -> NDArray[np.float32]:
    """Return the SVM margin of each document for each label. A label without examples has margin -1."""
    margins, present_labels = np.full((features.shape[0], label_count), -1, np.float32), np.unique(labels)
    examples, used_columns = drop_empty_columns(features[rows])
    if len(present_labels) > 1 and len(used_columns):
        examples.indices, examples.indptr = examples.indices.astype(np.int32), examples.indptr.astype(np.int32)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # cross-validation measures the unconverged model
            svm = LinearSVC(C=SVM_COST, class_weight="balanced", dual=True, tol=0.05, random_state=0).fit(
                examples, labels
            )
        coefficients = np.zeros((features.shape[1], len(svm.coef_)), np.float32)
        coefficients[used_columns] = svm.coef_.T
        decision_values = features @ coefficients + svm.intercept_
        margins[:, present_labels] = decision_values if len(present_labels) > 2 else decision_values * [-1, 1]
    return margins


def fit_calibration_weights(
    predictors: NDArray, label_mask: NDArray, labels: NDArray, prior: Any
) -> NDArray[np.float64]:
    """Return the MAP weights under which softmax(predictors @ weights) predicts the held-out `labels`.

    As in Platt scaling, the targets are smoothed by one pseudo-error, which prevents overconfidence on small samples.
    """
    smoothing = 1 / (len(labels) + 2)
    targets = smoothing * label_mask / label_mask.sum(axis=1, keepdims=True)
    targets[np.arange(len(labels)), labels] += 1 - smoothing
    prior_means, prior_deviations, lower_bounds = np.array(prior, np.float64).T

    def compute_loss(weights: NDArray) -> tuple[float, NDArray]:
        log_probabilities, z_scores = (
            log_softmax(predictors @ weights - _ABSENT_LABEL_PENALTY * ~label_mask, axis=1),
            (weights - prior_means) / prior_deviations,
        )
        gradient = np.einsum("dl,dlc->c", np.exp(log_probabilities) - targets, predictors)
        return z_scores @ z_scores / 2 - (targets * log_probabilities).sum(), z_scores / prior_deviations + gradient

    return minimize(
        compute_loss, prior_means, jac=True, bounds=[(lower_bound, np.inf) for lower_bound in lower_bounds]
    ).x
