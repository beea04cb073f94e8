"""What a node's executor runs in the webhooks role."""
