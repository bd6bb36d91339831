"""What a model may learn from: time ranges, subsampling, and the reference and labelled sets."""
