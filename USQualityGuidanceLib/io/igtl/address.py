"""Where OpenIGTLink peers meet unless told otherwise."""

from USQualityGuidanceLib.core.errors import UsageError

DEFAULT_PORT = 18944
RESULTS_PORT = 18946
"""Ours to suggest. PLUS configurations often take 18945 for a second server."""
LOOPBACK = "127.0.0.1"
EVERY_ADDRESS = "0.0.0.0"


def check_port(port: int, lowest: int = 1) -> None:
    if not lowest <= port <= 65535:
        raise UsageError(f"a port is a number from 1 to 65535, not {port}")
