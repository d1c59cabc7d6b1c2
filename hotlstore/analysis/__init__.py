"""Run tables in, findings out. No I/O."""
