"""The supervisor and the actors that it runs."""
