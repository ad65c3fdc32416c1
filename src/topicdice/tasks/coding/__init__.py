"""Multi-label coding of documents from topics, and its improvement from corrected documents."""
