"""Model files and checkpoints: arrays and versioned JSON."""
