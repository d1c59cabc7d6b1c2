"""Collects results from Codex, Claude Code and generic adapters, under a campaign's budgets."""
