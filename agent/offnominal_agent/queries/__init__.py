"""What the pages, the API, the commands and the metrics show, worked out once."""
