# A worker for the demo's agents. For your own, build on this image, add your code to /app,
# and name it in the command.

FROM python:3.13.7-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir -c /source/constraints.txt \
        "/source[encryption,mcp,otel,postgres,pydantic-ai,signing,web]"

FROM python:3.13.7-slim-bookworm
# A new volume mounted at /data takes its owner from this folder.
RUN useradd --uid 10001 --create-home batonpass && install -d -o batonpass /data
COPY --from=build /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
USER 10001
CMD ["batonpass", "worker", "batonpass.demo.app", "--ready-port", "8081"]
