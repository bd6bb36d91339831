"""The connection to the broker, and which monitors each topic goes to."""
