"""The intake process: from the broker to the journal."""
