"""The constants of the method "blend". An index stores them, so that its ranking does not change between releases."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self


@dataclass(frozen=True)
class RankingSettings:
    expansion_ratio: float = 1.5  # expected tokens added per token, for a document of mean length
    specificity_exponent: float = 0.5  # in a query term's weight
    burstiness_exponent: float = 0.5
    letter_weight: float = 0.25  # of a single Latin letter, which is usually an initial or part of a contraction
    coverage_weight: float = 1.0  # of the bonus for containing all query terms
    smoothing_weight: float = 0.8  # of the neighbors' mean score, where it exceeds the document's score
    dense_weight: float = 0.3  # of the embedding similarity, if the index has embeddings

    def adapt_to_examples(self) -> Self:
        """Return the settings for a query with example documents, whose topics matter more than their exact words."""
        return replace(self.from_json(None), dense_weight=self.dense_weight)

    def to_json(self) -> dict[str, float]:
        return asdict(self)

    @classmethod
    def from_json(cls, values: dict[str, Any] | None) -> Self:
        """Invert `to_json`. None gives the ranking of release 0.1.0, which stored no settings."""
        if values is None:
            return cls(3.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0)
        settings = cls(**values)
        max_values = dict.fromkeys(settings.to_json(), 1) | {"expansion_ratio": 100}
        if not (settings.letter_weight > 0 and all(0 <= values[name] <= max_values[name] for name in max_values)):
            raise ValueError("a ranking setting is out of range")
        return settings
