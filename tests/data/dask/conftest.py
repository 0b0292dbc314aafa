import pytest


@pytest.fixture(autouse=True)
def _synchronous():
    """The cheapest scheduler, for all tests that do not choose another."""
    import dask

    with dask.config.set(scheduler="synchronous"):
        yield
