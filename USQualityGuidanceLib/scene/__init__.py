"""MRML in and out. No Qt."""
