#!/usr/bin/env bash
# Builds the wheel and installs it, with every extra, into an environment of its own.
set -euo pipefail
tools="${TOOLS_DIR:-$PWD/.tools}"
rm -rf "$tools/wheel" "$tools/installed"
python3 -m venv "$tools/installed"
"$tools/installed/bin/pip" wheel -q --no-deps -w "$tools/wheel" .
"$tools/installed/bin/pip" install -q "$(echo "$tools"/wheel/*.whl)[parquet,s3,server]"
