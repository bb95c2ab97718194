"""A page's main content: which part it is, what is left out of it, and its Markdown."""
