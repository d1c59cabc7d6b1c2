"""Puts runs into the store and reads them back."""
