"""Training and evaluation of the guidance models."""
