import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

pytest_plugins = ["support.slicer_fixtures"]

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The public data sets, which are no part of the repository."""
    folder = Path(os.environ.get("USQG_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set USQG_DATA to their folder")
    return folder
