"""Rank documents for a query by lexical and topical similarity."""

METHODS = ("blend", "bm25", "cosine", "lsa", "plsi-u", "plsi-q", "fisher")
WEIGHTINGS = ("tfidf", "tf")
ARCHIVE_KIND = "search_index"  # the archive kind in the header of a saved index
