"""Write a model's results as tables and workbooks."""
