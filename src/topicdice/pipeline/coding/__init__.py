"""Code documents with a fitted model, and exchange the codes with spreadsheets."""
