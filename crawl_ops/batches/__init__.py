"""The records by which the steps hand work on: chains, batches, splits, stop requests and progress."""
