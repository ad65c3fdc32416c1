"""Data types that every layer shares. No module here imports Numba or scikit-learn."""
