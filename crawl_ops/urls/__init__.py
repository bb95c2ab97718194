"""URLs as values: their canonical form, key, domain, filters and scope. Does no I/O."""
