"""Hofmann's Fisher kernel: document similarity by common topics, and by common words assigned to the same topic."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import check_is_fitted

from topicdice.core.errors import InputError
from topicdice.inference.likelihood import get_row_indices, normalize_rows, sum_word_counts
from topicdice.models.base import CountModel
from topicdice.models.capabilities import get_capabilities
from topicdice.models.plsa import PLSA
from topicdice.models.unigram import Unigram
from topicdice.models.validation import (
    check_choice,
    check_counts,
    check_integer,
    check_number,
    check_seed,
    resolve_seed,
)
from topicdice.models.whole_documents import SingleTopicDocumentModel
from topicdice.runtime.thread_pool import ThreadPool, check_n_jobs, split_table_rows
from topicdice.tasks.cloning import clone_with_defaults

MAX_FRAME_CELLS = 2**28
RIDGE = 1.0  # relative to the mean Fisher information of a block
_EPSILON = 1e-100


class FisherKernel(TransformerMixin, BaseEstimator):
    """Transform counts to sparse features whose dot products are the Fisher kernel of one or more topic models.

    Each model contributes two column blocks, where f(d,w) is the relative frequency of word w in document d:
    P(z|d) / sqrt(P(z)) for each topic, and f(d,w) P(z|d,w) / sqrt(P(w|z)) for each word-topic pair.
    With `HPLSA` or `MASHA`, every tree node is treated as a topic. The fit is unsupervised, so include unlabelled
    documents.

    Parameters
    ----------
    models : int, estimator, or a list of them, default=(1, 64)
        The topic models, whose kernels are summed. An int K means `PLSA(K)`. A fitted estimator is used unchanged;
        an unfitted one is cloned and fitted. Cross-validation clones this transformer, which discards a model's
        fit unless it is wrapped in scikit-learn's `FrozenEstimator`.
    information : {"identity", "diagonal"}, default="identity"
        The approximation of the Fisher information matrix. "diagonal" divides each column by its root mean square
        over the training documents, with a ridge term.
    word_weight : float, default=0.5
        The weight of the word blocks; the topic blocks have weight 1 - word_weight. 0 omits the word blocks.
    normalize : bool, default=True
        Scale each block, and then each row, to unit norm. False computes the unnormalized sum of the paper.
    cutoff : float, default=0.02
        Omit word-topic pairs with P(z|d,w) below this value. 0 is exact, and stores K values per non-zero count.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the models whose `random_state` is None.
    n_jobs : int or None, default=None
        The thread count. None uses all available cores.

    Attributes
    ----------
    models_ : list of estimators
        The fitted models.
    """

    def __init__(
        self,
        models: Any = (1, 64),
        *,
        information: str = "identity",
        word_weight: float = 0.5,
        normalize: bool = True,
        cutoff: float = 0.02,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.models = models
        self.information = information
        self.word_weight = word_weight
        self.normalize = normalize
        self.cutoff = cutoff
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to a sparse or dense document-word count matrix. `y` is ignored."""
        self._fit_blocks(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Equivalent to `fit(X).transform(X)`, but runs fold-in once."""
        return self._convert_output(self._concatenate_blocks(self._fit_blocks(X)))

    def transform(self, X: Any) -> Any:
        """Return the features as a CSR array. Each row depends only on its document."""
        return self._convert_output(self._compute_features(X))

    def gram(self, X: Any, Y: Any = None) -> NDArray[np.float64]:
        """Return the dense kernel matrix between the rows of X and Y, or of X and X if Y is None."""
        left_features = self._compute_features(X)
        right_features = (left_features if Y is None else self._compute_features(Y)).T.tocsr()
        gram_matrix = np.empty((left_features.shape[0], right_features.shape[1]))
        with ThreadPool(self.n_jobs) as thread_pool:
            thread_pool.map(
                lambda span: (left_features[span] @ right_features).toarray(out=gram_matrix[span]),
                split_table_rows(*gram_matrix.shape),
            )
        return gram_matrix

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return names such as `model1_topic3` and `model1_topic3_battery`, with `node` for tree nodes."""
        check_is_fitted(self)
        name_validator = FunctionTransformer(feature_names_out="one-to-one")
        vars(name_validator).update({name: value for name, value in vars(self).items() if name.endswith("_in_")})
        words = name_validator.get_feature_names_out(input_features)
        names = [
            f"model{model_index}_{name}"
            for model_index, extractor in enumerate(self._extractors)
            for name in extractor.get_feature_names(words)
        ]
        return np.array(names, object)

    def _fit_blocks(self, X: Any) -> list[tuple[Any, Any]]:
        check_choice("information", self.information, ("identity", "diagonal"))
        check_number("word_weight", self.word_weight, 0, 1)
        check_number("cutoff", self.cutoff, 0, 1)
        check_seed(self.random_state)
        check_n_jobs(self.n_jobs)
        model_specs = self.models if isinstance(self.models, list | tuple) and len(self.models) else [self.models]
        models = [
            self._resolve_model(model, resolve_seed(self.random_state) + model_index)
            for model_index, model in enumerate(model_specs)
        ]
        self.__dict__.pop("models_", None)  # a failed refit must leave the transformer unfitted
        counts = check_counts(self, X, reset=True)
        if counts.nnz == 0:
            raise InputError("Every document in X is empty; pass at least one non-zero count.")
        for model in models:
            if not _is_fitted(model):
                model.fit(counts)
            if model.n_features_in_ != counts.shape[1]:
                raise InputError(f"X has {counts.shape[1]} words, and a fitted model has {model.n_features_in_}.")
            names = [
                estimator.feature_names_in_ for estimator in (self, model) if hasattr(estimator, "feature_names_in_")
            ]
            if len(names) == 2 and not np.array_equal(*names):
                raise InputError("The columns of X differ from a fitted model's; pass its words in the same order.")
        self._extractors = [_GradientFeatures(model, self.cutoff if self.word_weight else None) for model in models]
        with ThreadPool(self.n_jobs) as thread_pool:
            blocks = [
                extractor.fit(counts, self.information == "diagonal", thread_pool) for extractor in self._extractors
            ]
        self.models_ = models
        return blocks

    def _resolve_model(self, model: Any, seed: int) -> Any:
        if isinstance(model, FrozenEstimator):
            check_is_fitted(model := model.estimator)
        if isinstance(model, CountModel) and _is_fitted(model):
            return model
        if not isinstance(model, CountModel):
            check_integer("Each entry of models that is not an estimator", model, 1)
            model = Unigram() if model == 1 else PLSA(model)
        return clone_with_defaults(model, seed, self.n_jobs)

    def _compute_features(self, X: Any) -> Any:
        check_is_fitted(self)
        counts = check_counts(self, X, reset=False)
        with ThreadPool(self.n_jobs) as thread_pool:
            return self._concatenate_blocks(
                [extractor.compute_blocks(counts, thread_pool) for extractor in self._extractors]
            )

    def _concatenate_blocks(self, block_pairs: list[tuple[Any, Any]]) -> Any:
        blocks = []
        for topic_block, word_block in block_pairs:
            # The topic block of a one-topic model is constant, so it would only reduce the weight of the others.
            is_constant = self.normalize and topic_block.shape[1] == 1 and self.word_weight > 0
            for block, weight in (
                (topic_block, 0 if is_constant else 1 - self.word_weight),
                (word_block, self.word_weight),
            ):
                blocks.append(_scale_rows(block, weight**0.5) if self.normalize else block * (2 * weight) ** 0.5)
        features = sp.hstack(blocks, format="csr")
        features.eliminate_zeros()
        return _scale_rows(features, 1) if self.normalize else features

    def _convert_output(self, features: Any) -> Any:
        """Convert `features` to a dense array if `set_output` requests a data frame, which scikit-learn requires."""
        if getattr(self, "_sklearn_output_config", {}).get("transform", get_config()["transform_output"]) == "default":
            return features
        if features.shape[0] * features.shape[1] > MAX_FRAME_CELLS:
            raise InputError(
                f"{features.shape[0]:,} rows of {features.shape[1]:,} features are too many for a data frame; "
                "keep the sparse output, or set word_weight=0."
            )
        return features.toarray()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "models_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags


class _BlockComponents(NamedTuple):
    """The components that index the columns of a block: topics or tree nodes."""

    names: list[str]
    projection: Any  # sparse, topics by components: maps topic proportions to component proportions


class _GradientFeatures:
    """The topic block and word block of one model. Only word-topic pairs that occur in training get a column."""

    def __init__(self, model: CountModel, cutoff: float | None) -> None:
        self.model, self.cutoff = model, cutoff

    def fit(self, counts: Any, diagonal: bool, thread_pool: ThreadPool) -> tuple[Any, Any]:
        """Select the columns and their scales, and return the blocks of the training documents."""
        proportions = self.model._infer_proportions(counts, thread_pool)
        probabilities, distributions = self._build_components(
            normalize_rows(np.einsum("d,dk->k", counts.sum(axis=1, dtype=np.float64), proportions))
        )
        self.word_topic = np.ascontiguousarray(distributions.T) * (sum_word_counts(counts) > 0)[:, None]
        rows, flat_indices, values = self._compute_word_posteriors(
            counts, proportions @ self.word_components.projection, thread_pool
        )
        self.flat_indices = np.flatnonzero(np.bincount(flat_indices, minlength=self.word_topic.size))
        self.topic_scales = np.maximum(probabilities, _EPSILON) ** -0.5
        self.word_scales = np.maximum(self.word_topic.ravel()[self.flat_indices], _EPSILON) ** -0.5
        if diagonal:
            topic_block, word_block = self._build_scaled_blocks(proportions, rows, flat_indices, values)
            self.topic_scales /= _compute_information_roots(topic_block)
            self.word_scales /= _compute_information_roots(word_block)
        return self._build_scaled_blocks(proportions, rows, flat_indices, values)

    def _build_components(self, weights: NDArray) -> tuple[NDArray, NDArray]:
        """Set the components of both blocks. Given P(z) as `weights`, return each component's probability and P(w)."""
        tree, topics = get_capabilities(self.model).tree, self.model.components_
        self.topic_components = self.word_components = _BlockComponents(
            [f"topic{k}" for k in range(len(topics))], sp.eye_array(len(topics)).tocsr()
        )
        if tree is None or len(tree.parents) == 1:
            return weights, topics
        names = [f"node{node}" for node in range(len(tree.parents))]
        if not isinstance(
            self.model, SingleTopicDocumentModel
        ):  # HPLSA: a leaf or one of its ancestors generates a word
            self.word_components = _BlockComponents(names, sp.csr_array(tree.levels))
            return weights, tree.components
        # MASHA: each level below the root is a document mixture; a node's probability is conditional on its parent.
        self.topic_components = self.word_components = _BlockComponents(
            names[1:], sp.csr_array(tree.paths[:, 1:], dtype=np.float64)
        )
        node_probabilities = np.maximum(tree.sum_subtrees(weights), _EPSILON)
        return node_probabilities[1:] / node_probabilities[tree.parents[1:]], normalize_rows(
            (self.word_components.projection.T * (weights + _EPSILON)) @ topics
        )

    def compute_blocks(self, counts: Any, thread_pool: ThreadPool) -> tuple[Any, Any]:
        proportions = self.model._infer_proportions(counts, thread_pool)
        return self._build_scaled_blocks(
            proportions,
            *self._compute_word_posteriors(counts, proportions @ self.word_components.projection, thread_pool),
        )

    def get_feature_names(self, words: NDArray) -> list[str]:
        word_indices, component_indices = np.divmod(self.flat_indices, self.word_topic.shape[1])
        component_word_pairs = zip(component_indices, words[word_indices], strict=True)
        return self.topic_components.names + [
            f"{self.word_components.names[component_index]}_{word}" for component_index, word in component_word_pairs
        ]

    def _compute_word_posteriors(
        self, counts: Any, proportions: NDArray, thread_pool: ThreadPool
    ) -> tuple[NDArray, ...]:
        """Return the rows d, the flat indices w * K + z and the values f(d,w) P(z|d,w) where P(z|d,w) >= cutoff."""
        if self.cutoff is None or counts.nnz == 0:
            return np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0)
        document_indices, topic_count, min_posterior = (
            get_row_indices(counts),
            proportions.shape[1],
            max(self.cutoff, _EPSILON),
        )
        frequencies = counts.data / counts.sum(axis=1, dtype=np.float64)[document_indices]

        def compute_span_posteriors(span: slice) -> tuple[NDArray, ...]:
            words, posterior = counts.indices[span].astype(np.intp), proportions[document_indices[span]]
            if isinstance(self.model, SingleTopicDocumentModel):  # all words of a document have the same topic
                posterior *= self.word_topic[words] > 0
            else:
                posterior *= self.word_topic[words]
                posterior /= np.einsum("ik->i", posterior)[:, None] + _EPSILON
            retained_indices = np.flatnonzero(posterior >= min_posterior)
            entry_indices, topics = np.divmod(retained_indices, topic_count)
            return (
                document_indices[span][entry_indices],
                words[entry_indices] * topic_count + topics,
                posterior.ravel()[retained_indices] * frequencies[span][entry_indices],
            )

        return tuple(
            map(
                np.concatenate,
                zip(*thread_pool.map(compute_span_posteriors, split_table_rows(counts.nnz, topic_count)), strict=True),
            )
        )

    def _build_scaled_blocks(
        self, proportions: NDArray, rows: NDArray, flat_indices: NDArray, values: NDArray
    ) -> tuple[Any, Any]:
        columns = np.searchsorted(self.flat_indices, flat_indices)
        has_column = np.append(self.flat_indices, -1)[columns] == flat_indices
        columns, index_dtype = (
            columns[has_column],
            sp.get_index_dtype(maxval=max(len(flat_indices), len(self.flat_indices))),
        )
        indptr = np.searchsorted(rows[has_column], np.arange(len(proportions) + 1)).astype(index_dtype)
        word_arrays = values[has_column] * self.word_scales[columns], columns.astype(index_dtype), indptr
        topic_block = sp.csr_array((proportions @ self.topic_components.projection) * self.topic_scales)
        return topic_block, sp.csr_array(word_arrays, (len(proportions), len(self.flat_indices)))


def _is_fitted(model: Any) -> bool:
    return hasattr(model, "components_")


def _compute_information_roots(block: Any) -> NDArray[np.float64]:
    """Return the square root of each column's Fisher information: its mean square plus a ridge term."""
    mean_squares = np.bincount(block.indices, block.data**2, block.shape[1]) / block.shape[0]
    return np.sqrt(mean_squares + RIDGE * mean_squares.sum() / max(len(mean_squares), 1))


def _scale_rows(block: Any, target_norm: float) -> Any:
    """Scale the rows of a CSR array in place to the L2 norm `target_norm`. Empty rows stay empty."""
    block.data *= np.repeat(target_norm / np.maximum(row_norms(block), _EPSILON), np.diff(block.indptr))
    return block
