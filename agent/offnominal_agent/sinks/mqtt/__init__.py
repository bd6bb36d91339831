"""What the agent publishes to the broker."""
