#!/usr/bin/env bash
# Installs the current Inspect release in its own environment, so that tests can import a log that it has just written.
set -euo pipefail
target="${TOOLS_DIR:-$(dirname "$0")/../../.tools}/inspect"
[ -x "$target/bin/pip" ] || "${PYTHON:-python3}" -m venv "$target"
"$target/bin/python" -m pip install --quiet --disable-pip-version-check --upgrade inspect-ai
