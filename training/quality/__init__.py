"""Training and evaluation of the quality models."""
