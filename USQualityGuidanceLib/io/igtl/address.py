"""Where OpenIGTLink peers meet unless told otherwise."""

from USQualityGuidanceLib.core.errors import UsageError

DEFAULT_PORT = 18944
LOOPBACK = "127.0.0.1"


def check_port(port: int, lowest: int = 1) -> None:
    if not lowest <= port <= 65535:
        raise UsageError(f"a port is a number from 1 to 65535, not {port}")
