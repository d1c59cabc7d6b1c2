#!/usr/bin/env bash
# Builds the Go program that checks our checkpoints and proofs with `sumdb/note` and `sumdb/tlog`.
set -euo pipefail
root="$(cd "$(dirname "$0")/../.." && pwd)"
source="$root/tests/proofs/check.go"
tools="${TOOLS_DIR:-$root/.tools}"
if [ "$tools/tlog-check" -nt "$source" ]; then
  exit 0
fi
if ! command -v go >/dev/null || [ ! -d /usr/share/gocode/src/golang.org/x/mod/sumdb ]; then
  as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends golang-go golang-golang-x-mod-dev
fi
mkdir -p "$tools"
GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE="$tools/go-cache" CGO_ENABLED=0 go build -o "$tools/tlog-check" "$source"
