"""From a history file, or from what a broker carries, to a first config."""
