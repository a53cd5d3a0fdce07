"""Clip quality: region of interest, motion, scoring, calibration and gaze."""
