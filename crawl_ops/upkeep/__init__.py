"""Keeping a crawl small: compaction, clean-up and removal."""
