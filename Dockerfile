FROM python:3.12-slim AS build
RUN python -m venv /opt/ridgeline
ENV PATH=/opt/ridgeline/bin:$PATH NUMBA_CACHE_DIR=/opt/kernels
WORKDIR /src
COPY requirements/image.txt ./
RUN pip install --no-cache-dir -r image.txt
COPY pyproject.toml README.md ./
COPY client/ridgeline client/ridgeline
COPY service service
RUN pip install --no-cache-dir --no-deps .
# Importing compiles the kernels.
WORKDIR /
RUN python -c "import service.app"

FROM python:3.12-slim
RUN useradd --uid 10001 --create-home ridgeline && install -d -o ridgeline /data
COPY --from=build /opt/ridgeline /opt/ridgeline
# Writable, because a processor unlike the builder's compiles its own kernels once.
COPY --from=build --chown=ridgeline /opt/kernels /opt/kernels
ENV PATH=/opt/ridgeline/bin:$PATH NUMBA_CACHE_DIR=/opt/kernels RIDGELINE_DATA_DIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health/ready')"]
CMD ["ridgeline", "serve", "--host", "0.0.0.0"]
