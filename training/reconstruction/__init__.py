"""Training and evaluation of the `reconstruction` quality method, and training of regions of interest."""
