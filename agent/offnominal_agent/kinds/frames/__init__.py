"""From a camera's encoded frames to verdicts and episodes."""
