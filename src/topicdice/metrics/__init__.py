"""Evaluation metrics for the topics of topicdice or of any other library.

Topics are a topics-by-words array of probabilities or weights, or for `coherence` and `diversity`, lists of words.
"""

from topicdice.metrics.cooccurrence import coherence, document_coherence
from topicdice.metrics.likelihood import left_to_right, perplexity
from topicdice.metrics.retrieval import retrieval_scores
from topicdice.metrics.run_stability import match_topics, stability
from topicdice.metrics.words import diversity, exclusivity, frex, relevance

__all__ = [
    "coherence",
    "diversity",
    "document_coherence",
    "exclusivity",
    "frex",
    "left_to_right",
    "match_topics",
    "perplexity",
    "relevance",
    "retrieval_scores",
    "stability",
]
