#!/bin/sh
# Numba reads no cache that it cannot write to, and the root may be read-only.
set -e
mkdir -p "$NUMBA_CACHE_DIR"
cp -R /opt/kernels/. "$NUMBA_CACHE_DIR"
exec "$@"
