FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv==0.14.0
# The image keeps its bytecode in /cache, so any that uv wrote would never be read.
ENV UV_COMPILE_BYTECODE=false
WORKDIR /src
COPY pyproject.toml uv.lock README.md ./
RUN uv export --quiet --frozen --no-default-groups --no-emit-project -o requirements.txt \
    && uv venv /opt/dps \
    && uv pip install --quiet --python /opt/dps --require-hashes -r requirements.txt
COPY dps_core dps_core
COPY pages pages
COPY assets assets
RUN uv pip install --python /opt/dps --no-deps . && mkdir empty

FROM python:3.11-slim
COPY --from=build /opt/dps /opt/dps
COPY --from=build --chown=10001:10001 /src/empty /data
COPY --from=build --chown=10001:10001 /src/empty /cache
WORKDIR /app
COPY app.py gunicorn.conf.py ./
# The caches stay writable: a processor of another kind compiles the kernels again.
ENV PATH=/opt/dps/bin:$PATH \
    DPS_HOME=/data \
    NUMBA_CACHE_DIR=/cache/kernels \
    PYTHONPYCACHEPREFIX=/cache/bytecode
USER 10001:10001
RUN dps compile
VOLUME /data
EXPOSE 8050
# Straight to the server, past any proxy that the environment names.
HEALTHCHECK --start-period=5m --timeout=10s \
    CMD ["python", "-c", "from urllib.request import ProxyHandler, build_opener; build_opener(ProxyHandler({})).open('http://127.0.0.1:8050/health')"]
CMD ["gunicorn", "--bind", "0.0.0.0:8050", "app:server"]
