"""The parser processes, which turn responses into chunks."""
