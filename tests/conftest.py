import gc
import os
import signal

import pytest

# Numba keeps all that it has compiled, and the collector would go through it again and again.
gc.set_threshold(100_000, 20, 20)


@pytest.fixture(scope="session", autouse=True)
def _cache_of_our_own(tmp_path_factory):
    """Compile afresh, but once for all of xdist's workers. Leave the user's cache alone."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROBAD_CACHE_DIR", str(shared / "cache"))
        for name in ("PROBAD_SELF_CHECK", "PROBAD_CACHE_MB", "PROBAD_COMPILE_TIMEOUT"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def _default_handler():
    """A shell starts a background job with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
