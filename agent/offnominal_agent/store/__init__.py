"""What is kept on disk, and the history files that users bring."""
