"""Reading seed files."""
