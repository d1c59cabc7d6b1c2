"""A content-addressed, append-only evidence store for evaluations."""
