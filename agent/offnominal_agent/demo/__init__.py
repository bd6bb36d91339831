"""A simulated plant and an embedded broker."""
