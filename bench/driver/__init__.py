"""Times Retoma beside its peers, and through its command line. See ../README.md."""
