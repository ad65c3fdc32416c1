"""Convert an input to counts with aligned metadata, in memory or in partitions."""
