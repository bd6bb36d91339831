"""A camera's frame: finding it in a message, and decoding it."""
