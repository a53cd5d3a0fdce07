"""The fetal phantom, B-mode rendering, reslicing and probe paths."""
