"""The table `fires`: one module for each step of a fire's life."""
