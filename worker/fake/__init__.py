"""A stand-in for the servers in a test, with a pretend clock."""
