FROM python:3.13.9-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/tickwheel \
    && /opt/tickwheel/bin/pip install --no-cache-dir --constraint constraints.txt ".[s3]"

FROM python:3.13.9-slim-bookworm
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin tickwheel
COPY --from=build /opt/tickwheel /opt/tickwheel
ENV PATH=/opt/tickwheel/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /app
USER 10001
EXPOSE 8080
CMD ["tickwheel", "serve", "--host", "0.0.0.0"]
