"""Commands, the wiring of a node, and the embedded servers."""
