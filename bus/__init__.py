"""NATS: the connection, the subjects and the JetStream queues."""
