"""Merkle trees, signed notes, checkpoints and proofs. No I/O."""
