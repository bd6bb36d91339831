"""What every format is read into, and the limits and shortcuts that they share."""
