"""Findings as text, Markdown, HTML, CSV and Parquet."""
