"""Fetching a split: the loop, host queues, robots.txt and the address guard. `workers` parses what comes."""
