"""The writers, and `transform`."""
