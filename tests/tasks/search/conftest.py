import numpy as np
import pytest

TOPIC_NAMES = ("sky", "sea", "war", "law")


@pytest.fixture(scope="session")
def texts():
    """Text n has topic n % 4: up to 12 tokens from that topic's 30 words, such as sky7, and 4 background tokens."""
    rng = np.random.default_rng(0)
    return [
        " ".join(
            [
                *(f"{TOPIC_NAMES[row % 4]}{word_index}" for word_index in rng.integers(30, size=12)),
                *(f"any{word_index}" for word_index in rng.integers(9, size=4)),
            ][row % 3 :]
        )
        for row in range(300)
    ]
