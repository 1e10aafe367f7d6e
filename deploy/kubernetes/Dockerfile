# From the repository's root: docker build -f deploy/kubernetes/Dockerfile -t windfirm .
ARG BASE=python:3.13-slim
FROM ${BASE}

# Numba keys its cache by CPU model. A fixed target lets any node use the kernels compiled here,
# and gives the same model on all of them. For Arm, use "generic".
ARG CPU=x86-64-v3
# Further packages, such as s3fs or gcsfs for data and models at a URL.
ARG PACKAGES=""
ENV PATH=/opt/windfirm/bin:$PATH NUMBA_CPU_NAME=${CPU} NUMBA_CPU_FEATURES="" HOME=/tmp

COPY pyproject.toml README.md LICENSE /opt/source/
COPY src /opt/source/src
RUN python3 -m venv /opt/windfirm \
    && pip install --no-cache-dir /opt/source ${PACKAGES} \
    && rm -r /opt/source \
    && NUMBA_CACHE_DIR=/opt/kernels python -m windfirm.precompile \
    && chmod -R a+rX /opt/kernels
COPY deploy/kubernetes/entrypoint.sh /opt/entrypoint.sh

ENV NUMBA_CACHE_DIR=/tmp/kernels
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["/bin/sh", "/opt/entrypoint.sh"]
CMD ["windfirm", "--help"]
