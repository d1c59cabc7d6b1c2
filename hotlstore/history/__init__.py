"""Puts runs into the store, and reads their tables back."""
