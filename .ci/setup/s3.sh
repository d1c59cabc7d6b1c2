#!/usr/bin/env bash
# Installs MinIO from conda-forge: the real S3 server that the tests start on loopback.
set -euo pipefail
prefix="${TOOLS_DIR:-$(cd "$(dirname "$0")/../.." && pwd)/.tools}/s3"
if [ -x "$prefix/bin/minio" ]; then
  exit 0
fi
if ! command -v micromamba >/dev/null; then
  echo "micromamba is needed to install the S3 server for the tests" >&2
  exit 1
fi
rm -rf "$prefix"
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
  minio-server=2025.01.20.14.49.07
