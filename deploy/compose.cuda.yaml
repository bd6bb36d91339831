# For a box with an NVIDIA GPU and NVIDIA's Container Toolkit:
#   docker compose -f compose.yaml -f compose.cuda.yaml up -d --build
x-cuda: &cuda
  build:
    args:
      TORCH_INDEX: https://pypi.org/simple
  deploy:
    resources:
      reservations:
        devices:
          - driver: nvidia
            count: all
            capabilities: [gpu]

services:
  agent: *cuda
  retrain: *cuda
