"""Recordings, tables, OpenIGTLink and model bundles."""
