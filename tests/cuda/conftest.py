import contextlib
import gc
import sys

import pytest

from probad.backends.cuda import driver, launcher
from probad.backends.cuda.driver import status
from probad.engine.kernel import GpuKernel


def _forget_the_driver():
    for cached in (launcher._loaded, driver._gpu_by_ordinal, driver._driver):
        cached.cache_clear()


@pytest.fixture(scope="session", autouse=True)
def _ir_of_every_kernel():
    pytest.importorskip("cuda.bindings", reason="cuda-bindings is not installed")
    from tests.cuda.fake_driver import IR_OF_PTX

    def recording(self, *args, _original=GpuKernel.__init__, **kwargs):
        _original(self, *args, **kwargs)
        IR_OF_PTX[self.ptx] = self.ir

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GpuKernel, "__init__", recording)
        yield


@contextlib.contextmanager
def simulated_driver():
    from tests.cuda.fake_driver import FakeDriver

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cuda.bindings.driver", fake := FakeDriver())
        _forget_the_driver()
        try:
            yield fake
        finally:
            _forget_the_driver()
    assert not fake.contexts()


@pytest.fixture
def fake():
    """A fake driver. All memory must have been freed by the end of the test."""
    with simulated_driver() as fake:
        yield fake
        if fake.allocations:
            gc.collect()
        assert not fake.allocations


@pytest.fixture(params=["simulated", "real"])
def gpu(request):
    """The test runs over a simulated grid, and again on a real GPU if there is one."""
    with simulated_driver() if request.param == "simulated" else contextlib.nullcontext():
        if (found := status()).startswith("none"):
            pytest.skip(f"GPU: {found}")
        yield
