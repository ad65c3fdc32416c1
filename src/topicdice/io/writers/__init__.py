"""Write result files."""
