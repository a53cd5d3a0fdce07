"""Probe guidance: descriptors, landmarks, locator, tracker fusion and directions."""
