"""The processes of a node. `node.py` has the tree, and `supervisor.py` runs it."""
