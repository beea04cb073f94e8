"""What is read to tell of one fire or many runs, and the abort of a single fire."""
