"""The worker processes: from the journal to the database."""
