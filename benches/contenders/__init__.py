"""The readers under test, one library to a module, each imported only in its own process."""
