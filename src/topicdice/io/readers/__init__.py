"""Convert files and data frames to records."""
