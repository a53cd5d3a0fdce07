"""The `usqg` command: parses arguments and calls the rest."""
