import pytest
import pytest_asyncio

from models.rig import Rig


@pytest.fixture(scope="session")
def price_cache(tmp_path_factory):
    """One data folder for all tests, since each new price costs a process."""
    return tmp_path_factory.mktemp("data")


@pytest_asyncio.fixture
async def rig(tmp_path, price_cache):
    async with Rig.running(tmp_path, price_cache) as rig:
        yield rig
