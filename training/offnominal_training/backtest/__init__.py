"""A file or an image folder through a model, as one HTML report. docs/monitors.md defines the figures."""
