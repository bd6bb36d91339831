# From the repository's root, on amd64 or arm64:
#   docker build -f deploy/Dockerfile -t offnominal .
#   docker build -f deploy/Dockerfile -t offnominal:cuda --build-arg TORCH_INDEX=https://pypi.org/simple .

FROM python:3.12-slim-bookworm AS build
# PyPI's torch brings the CUDA libraries on amd64 and arm64 alike, so a GPU needs no other base image.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/offnominal/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY constraints.txt ./
RUN python -m venv /opt/offnominal \
    && pip install --no-deps --constraint constraints.txt --index-url "$TORCH_INDEX" torch
COPY pyproject.toml README.md LICENSE ./
COPY agent agent
COPY detectors detectors
COPY training training
RUN pip install --constraint constraints.txt .

FROM python:3.12-slim-bookworm
RUN groupadd --gid 10001 offnominal \
    && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home offnominal \
    && install -d -o 10001 -g 10001 /data /site
COPY --from=build /opt/offnominal /opt/offnominal
# Caches, such as the camera backbone's, go under HOME and so last as long as the volume.
ENV PATH=/opt/offnominal/bin:$PATH HOME=/data
USER 10001:10001
WORKDIR /site
VOLUME /data
EXPOSE 8750 9750
HEALTHCHECK --interval=60s --timeout=15s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9750); c.request('GET', '/metrics'); raise SystemExit(b'\\noffnominal_healthy 1' not in c.getresponse().read())"]
CMD ["offnominal", "run"]
