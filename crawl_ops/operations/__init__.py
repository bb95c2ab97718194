"""What an operator does to a crawl: add seeds, parse again, edit a record, run segments by hand."""
