"""The processes of a node. `node.py` has the tree, and `supervisor.py` runs it.

Every node runs `membership` and `statistician`. `scheduler/` has the actors of that role. The
`webhooks` role is an `executor/`, as in a worker, whose one task is `webhook/`. Three actors live
with their subject: the two servers in `gateway/`, and the connection to NATS in `bus/`.
"""
