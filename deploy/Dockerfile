# From the repository's root:  docker build -f deploy/Dockerfile -t admctl .

FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/admctl \
    && /opt/admctl/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.11-slim-bookworm
COPY --from=build /opt/admctl /opt/admctl
RUN groupadd --gid 65532 admctl \
    && useradd --uid 65532 --gid admctl --no-create-home --shell /usr/sbin/nologin admctl \
    && install -d -o admctl -g admctl -m 0750 /var/lib/admctl /var/cache/admctl /run/admctl

# Kernels are compiled for the host's CPU at the first start, so they go on a volume, not in a layer.
# State goes in a subfolder, which the daemon can make private: root may own the volume itself.
ENV PATH=/opt/admctl/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/admctl \
    STATE_DIRECTORY=/var/lib/admctl/state
VOLUME ["/var/lib/admctl", "/var/cache/admctl", "/run/admctl"]

# By number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
EXPOSE 9464
HEALTHCHECK --interval=10s --start-period=2m \
    CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:9464/healthz')"]

# Decisions stay on the socket. Only the read-only HTTP port is open to the container's network.
ENTRYPOINT ["admctl"]
CMD ["serve", "--listen", "unix:/run/admctl/admctl.sock", "--http", "[::]:9464", "--public-http"]
