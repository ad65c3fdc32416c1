"""The flags of topics, as model files and topics.csv store them."""

UNUSED = "junk: hardly used"
NOISE = "noise: its top words co-occur no more than by chance"
CATCH_ALL = "catch-all: general words with no common theme"
COMMON_WORDS = "junk: just the commonest words"
NEAR_COPY = "near-copy of topic {}"
SINGLE_DOCUMENT = "one document, or copies of one"
BACKGROUND = "background: off-topic and contentless texts"
ANTICORRELATED = "junk: its top words avoid each other"  # in files of release 0.1.0


def is_noise(flags: list[str]) -> bool:
    """Return whether `flags` mark a topic as incoherent, in which case its stability is not meaningful."""
    return not {UNUSED, NOISE, CATCH_ALL, COMMON_WORDS, BACKGROUND, ANTICORRELATED}.isdisjoint(flags)
