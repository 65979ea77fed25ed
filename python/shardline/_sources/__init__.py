"""What can be read: shards, folders, text, arrays and iterables, and the readers."""
