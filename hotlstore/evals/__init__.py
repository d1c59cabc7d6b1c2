"""From real traces to a checked, sealed eval, and from there to graded runs. See docs/evals.md."""
