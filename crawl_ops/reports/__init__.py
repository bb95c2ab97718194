"""What a person is shown of a crawl: `show`, `status`, the summary and the dashboard's figures."""
