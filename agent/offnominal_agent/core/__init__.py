"""Values in, values out: nothing here reads a file, a socket or the clock."""
