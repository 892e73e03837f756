# From the repository's root:  docker build -f deploy/Dockerfile -t rmtdist:0.2.0 .
FROM python:3.14-slim AS build
# Add "--extra features" for images; PyTorch takes several GB.
ARG EXTRAS="--extra s3"
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY rmtdist rmtdist
ENV UV_PROJECT_ENVIRONMENT=/opt/rmtdist UV_PYTHON_DOWNLOADS=never UV_LINK_MODE=copy
RUN uv sync --locked --no-dev --no-editable $EXTRAS

FROM python:3.14-slim
RUN useradd --uid 10001 --no-create-home rmtdist && install -d -o rmtdist /work
COPY --from=build /opt/rmtdist /opt/rmtdist
# Caches go to /tmp, so that the rest can be read-only and any user id works.
ENV PATH=/opt/rmtdist/bin:$PATH HOME=/tmp TMPDIR=/tmp NUMBA_CACHE_DIR=/tmp/numba
USER 10001
WORKDIR /work
ENTRYPOINT ["rmtdist"]
CMD ["--help"]
