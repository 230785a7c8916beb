from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """Real recordings, tables and stores, which lie beside the checkout and are never committed."""
    if not SHARED_DATA.is_dir():
        pytest.skip("no real files in ../shared/data")
    return SHARED_DATA
