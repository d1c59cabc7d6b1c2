"""Reads runs of every origin back out of a store: to show, restore or check them."""
