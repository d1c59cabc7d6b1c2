"""A simulated campaign, run through the real code."""
