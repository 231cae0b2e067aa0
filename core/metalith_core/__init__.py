"""The words that every Metalith package shares. Needs numpy alone."""
