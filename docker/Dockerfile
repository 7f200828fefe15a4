# From the project's root: docker build -f docker/Dockerfile -t armor-async .
# BASE is any glibc image with Python 3.11 or later, venv and CA certificates.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS=hub,serve,s3
ARG PIP_INDEX_URL
WORKDIR /src
COPY . .
RUN --mount=type=secret,id=ca-bundle \
    if [ -s /run/secrets/ca-bundle ]; then export PIP_CERT=/run/secrets/ca-bundle; fi \
    && python3 -m venv /opt/armor \
    && /opt/armor/bin/pip install --quiet --no-cache-dir --no-compile --constraint constraints.txt ".[${EXTRAS}]" \
    && /opt/armor/bin/pip uninstall --quiet --yes pip setuptools \
    && python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/armor/lib

FROM ${BASE}
# The official images strip the standard library's bytecode, and our user could not write it back.
RUN python3 -m compileall -q -j 0 -x '/(tests?|site-packages)/' \
        "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp armor \
    && install -d -o armor -g armor /data
COPY --from=build /opt/armor /opt/armor
ENV PATH=/opt/armor/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
ENTRYPOINT ["armor"]
CMD ["--help"]
