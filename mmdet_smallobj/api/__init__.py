"""The front door for Python. Each command parses its options, calls one of these, and prints."""
