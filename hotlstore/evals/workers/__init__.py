"""Runs an eval's two modules in other processes, with limits. This guards against accidents, not hostile code."""
