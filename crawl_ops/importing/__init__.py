"""Taking in the records of Nutch's dumps, of other crawls and of a webpage table."""
