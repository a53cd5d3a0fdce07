"""Frames, results, states, errors and geometry. Needs NumPy alone."""
