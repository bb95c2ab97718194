"""The rules on records: status transitions, what is due, scores, duplicates, hosts, sites and links."""
