# From the project's folder: docker build -f deploy/event/Dockerfile -t simultrans .
FROM python:3.11-slim
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY simultrans /source/simultrans
# torch's default build brings gigabytes of NVIDIA's libraries. For a GPU, name one such as cu128.
ARG TORCH_BACKEND=cpu
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --torch-backend $TORCH_BACKEND \
        --constraint /source/constraints.txt '/source[speech]' \
    && useradd --create-home simultrans \
    && install --directory --owner simultrans /data /models
USER simultrans
ENV HF_HOME=/models
VOLUME /data /models
EXPOSE 8000
HEALTHCHECK --start-period=10m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["simultrans", "serve", "--host", "0.0.0.0", "--out", "/data"]
