"""Reading from URLs. Every server that these tests speak to is one that they start on loopback."""
