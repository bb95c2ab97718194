"""The settings model, its value types, crawl files and secrets."""
