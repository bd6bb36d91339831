"""The history files that users bring, and the ones that they export."""
