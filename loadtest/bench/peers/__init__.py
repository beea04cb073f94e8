"""Other schedulers, each as a program with the two commands of `program.py`."""
