"""What the image detectors share: frames, options, and networks that run on a CPU or on CUDA."""
