"""Cameras that are read directly, through FFmpeg. Only the process of such a stream imports these."""
