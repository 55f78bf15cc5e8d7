"""NATS: the connection, the subjects and who may use them."""
