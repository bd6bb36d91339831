"""The running agent: intake, the workers, their watchdog and supervisor, and the metrics."""
