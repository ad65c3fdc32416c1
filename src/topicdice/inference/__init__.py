"""Training loops, fold-in and likelihoods, on arrays."""
