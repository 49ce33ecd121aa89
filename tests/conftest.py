import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real videos and official lists; docs/development.md gives its layout."""
    folder = os.environ.get("ACTIONMILL_TEST_DATA")
    if not folder:
        pytest.skip("set ACTIONMILL_TEST_DATA to a folder of real videos")
    return Path(folder).resolve()
