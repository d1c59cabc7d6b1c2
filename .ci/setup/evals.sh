#!/usr/bin/env bash
# Installs a second Python with hotl-store in it, to show that a release ID does not depend on the interpreter,
# and Node.js if there is none, for JavaScript verifiers. Both come from conda-forge.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
tools="${TOOLS_DIR:-$root/.tools}"

install() {
  rm -rf "${tools:?}/$1"
  micromamba create --yes --quiet --prefix "$tools/$1" --override-channels --channel conda-forge "${@:2}"
}

if ! command -v node >/dev/null && [ ! -x "$tools/node/bin/node" ]; then
  install node nodejs=22
fi

python="$tools/other-python/bin/python"
if [ ! -x "$python" ]; then
  install other-python "python=$(python3 -c 'import sys; print("3.11" if sys.version_info[1] == 13 else "3.13")')" pip
fi
stamp="$tools/other-python/installed"
wanted="$root $(cksum <"$root/pyproject.toml")"
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
  "$python" -m pip install --quiet --no-compile --root-user-action ignore --editable "$root"
  echo "$wanted" >"$stamp"
fi
