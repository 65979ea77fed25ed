"""The fields, which say what goes into a batch."""
