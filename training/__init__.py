"""Data sets, losses, loops, evaluation and the recipe of each shipped model."""
