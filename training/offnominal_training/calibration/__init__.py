"""From held-out scores to limits."""
