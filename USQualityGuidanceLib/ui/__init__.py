"""The panel, its Qt adapter and its two hosts."""
