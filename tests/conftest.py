import pytest


@pytest.fixture(scope="session", autouse=True)
def _cache_of_our_own(tmp_path_factory):
    """Compile everything afresh, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBAD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        for name in ("PROBAD_SELF_CHECK", "PROBAD_CACHE_MB", "PROBAD_COMPILE_TIMEOUT"):
            patch.delenv(name, raising=False)
        yield
