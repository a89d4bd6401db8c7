FROM python:3.11-slim AS build

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# The dependencies come first, so that a change to the source reuses their layer.
COPY requirements.lock .
RUN python -m venv /opt/qprune && /opt/qprune/bin/pip install --requirement requirements.lock
COPY . .
RUN /opt/qprune/bin/pip install --no-deps . && /opt/qprune/bin/pip check


FROM python:3.11-slim

RUN useradd --uid 10001 --create-home qprune \
    && install --directory --owner qprune --group qprune /data /var/cache/qprune
COPY --from=build /opt/qprune /opt/qprune
ENV PATH=/opt/qprune/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/var/cache/qprune \
    QPRUNE_DATA_DIR=/data
USER 10001
WORKDIR /data
# For `eprl`, `lattice` and the like. The cache stays writable, as another kind of CPU compiles again.
RUN qprune warm-up

EXPOSE 8000
ENTRYPOINT ["qprune"]
# This refuses to start without QPRUNE_API_KEYS or QPRUNE_ALLOW_REMOTE=true.
CMD ["serve", "--host", "0.0.0.0"]
