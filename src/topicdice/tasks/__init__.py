"""Search, classification, recommendation and model selection, built on the estimators."""
