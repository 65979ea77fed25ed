"""The Loader, and how it finds and checks its ranks."""
