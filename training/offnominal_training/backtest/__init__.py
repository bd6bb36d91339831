"""A file or an image folder through a model, as one HTML report. docs/backtest.md defines the figures."""
