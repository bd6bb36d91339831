"""SVG plots, for the review page and for reports."""
