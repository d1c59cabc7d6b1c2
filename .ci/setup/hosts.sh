#!/usr/bin/env bash
# Installs the pinned Codex and Claude Code that the collector's tests run against a mock model API.
set -euo pipefail
CODEX=0.177.4
CLAUDE_CODE=2.1.358
folder="${TOOLS_DIR:-$(dirname "$0")/../../.tools}/hosts"
stamp="$folder/installed-$CODEX-$CLAUDE_CODE"

# The tests bring up loopback in a network namespace of their own.
if ! PATH="$PATH:/usr/sbin:/sbin" command -v ip >/dev/null; then
  apt-get update -qq && apt-get install -y -qq iproute2
fi
[ -e "$stamp" ] && exit 0
mkdir -p "$folder"
npm install --prefix "$folder" --no-audit --no-fund --no-package-lock --loglevel error \
  "@openai/codex@$CODEX" "@anthropic-ai/claude-code@$CLAUDE_CODE"
touch "$stamp"
