FROM python:3.12.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/ardswatch && /opt/ardswatch/bin/pip install --no-cache-dir /source

FROM python:3.12.11-slim-bookworm
RUN useradd --uid 10001 --home-dir /var/lib/ardswatch ardswatch && install -d -o ardswatch -m 700 /var/lib/ardswatch
COPY --from=build /opt/ardswatch /opt/ardswatch
ENV PATH=/opt/ardswatch/bin:$PATH NUMBA_CACHE_DIR=/var/lib/ardswatch/compiled
USER 10001
WORKDIR /var/lib/ardswatch
ENTRYPOINT ["ardswatch"]
CMD ["serve"]
