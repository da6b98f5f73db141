"""The outbox: writes kept on disk until a worker has answered them, and sent in order."""
