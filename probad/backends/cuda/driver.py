"""The calls to NVIDIA's driver, each with its return code checked."""

import ctypes
import functools
import importlib
import os
import re
import weakref
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from probad.errors import ProbadError

OWN_STREAM = 2  # CU_STREAM_PER_THREAD, which needs no creating or destroying
_MIN_CAPABILITY = 7  # as in engine/toolchain/targets/machine.py
_USE_CPU = 'Pass device="cpu" to work without a GPU.'
_BINDINGS, _LIBRARY = "cuda.bindings.driver", "libcuda.so.1"
_TOO_OLD = (
    "The NVIDIA driver is too old. cuda-bindings 13 needs driver 580 or later: update the driver, "
    f"or with an earlier one run pip install 'cuda-bindings<13'. {_USE_CPU}"
)
_CAUSES = {
    "CALL_REQUIRES_NEWER_DRIVER": _TOO_OLD,
    "UNSUPPORTED_PTX_VERSION": f"The NVIDIA driver is too old for probad's code. {_USE_CPU}",
    "SYSTEM_DRIVER_MISMATCH": (
        f"The NVIDIA driver's library and kernel module differ in version. Reboot. {_USE_CPU}"
    ),
    "COMPAT_NOT_SUPPORTED_ON_DEVICE": (
        f"This GPU does not support the CUDA compatibility library that is in use. {_USE_CPU}"
    ),
    "SYSTEM_NOT_READY": f"A service of the NVIDIA driver has not started yet. {_USE_CPU}",
    "DEVICE_UNAVAILABLE": f"The GPU is reserved by another process. {_USE_CPU}",
    "NO_DEVICE": f"The NVIDIA driver finds no GPU. Check CUDA_VISIBLE_DEVICES. {_USE_CPU}",
    "STUB_LIBRARY": f"Only a stub of the NVIDIA driver is installed. {_USE_CPU}",
    "OUT_OF_MEMORY": f"The GPU is out of memory. Free some, or use fewer rows. {_USE_CPU}",
    "NOT_INITIALIZED": "CUDA does not work in a forked process. Start processes with 'spawn'.",
}


class DriverError(ProbadError):
    """A call to the driver failed."""


class _Driver:
    def __init__(self) -> None:
        try:
            self.bindings = importlib.import_module(_BINDINGS)
        except ImportError as error:
            raise ProbadError(_explain_import(error)) from error
        self.call("cuInit", 0)
        if not self.call("cuDeviceGetCount"):
            raise ProbadError(_CAUSES["NO_DEVICE"])

    def call(self, name: str, *args: Any) -> Any:
        try:
            code, *results = getattr(self.bindings, name)(*args)
        except (RuntimeError, OSError) as error:  # the bindings load each function on first use
            raise ProbadError(f"{_explain_loading(error)} ({name} raised: {error})") from error
        if code:
            cause = _CAUSES.get(code.name.removeprefix("CUDA_ERROR_"), "The NVIDIA driver failed.")
            raise DriverError(f"{cause} ({name} returned {code.name}.)")
        return results[0] if results else None


def _explain_import(error: ImportError) -> str:
    is_absent = f"{_BINDINGS}.".startswith(f"{error.name}.")
    if is_absent and isinstance(error, ModuleNotFoundError):
        return 'device="cuda" needs NVIDIA\'s cuda-bindings package: pip install cuda-bindings'
    return f"cuda-bindings is installed, but importing it failed: {error}. Reinstall it."


def _explain_loading(error: Exception) -> str:
    """Tell a missing driver from one that cannot be loaded, or that lacks a function."""
    text = f"{type(error).__name__} {error}"
    if re.search(r"Function|function .* not found|cuGetProcAddress|symbol", text):
        return _TOO_OLD
    if re.search(r"dlopen|DynamicLibNot|shared object", text):
        try:  # the bindings do not pass on the loader's reason
            ctypes.CDLL(_LIBRARY)
        except OSError as reason:
            if str(reason).startswith(f"{_LIBRARY}: cannot open shared object file: No such file"):
                return f'device="cuda" needs the NVIDIA driver, which was not found. {_USE_CPU}'
            return f"The NVIDIA driver's library could not be loaded: {reason}. {_USE_CPU}"
    return (
        "cuda-bindings could not use the NVIDIA driver. Version 13 needs driver 580 or later. "
        f"{_USE_CPU}"
    )


_driver = functools.cache(_Driver)


class Gpu:
    """A device's primary context, which other libraries share. `with` makes it current."""

    def __init__(self, ordinal: int) -> None:
        driver, self.ordinal = _driver(), ordinal
        self.call, attributes = driver.call, driver.bindings.CUdevice_attribute
        device = self.call("cuDeviceGet", ordinal)
        self.name = self.call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()
        self.memory_size: int = self.call("cuDeviceTotalMem", device)
        major = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        if self.call("cuDeviceGetAttribute", major, device) < _MIN_CAPABILITY:
            raise ProbadError(
                f"The {self.name} is too old: probad needs compute capability "
                f"{_MIN_CAPABILITY}.0. {_USE_CPU}"
            )
        self._context = self.call("cuDevicePrimaryCtxRetain", device)

    def __enter__(self) -> Callable[..., Any]:
        self.call("cuCtxPushCurrent", self._context)
        return self.call

    def __exit__(self, *_: object) -> None:
        self.call("cuCtxPopCurrent")

    def upload(self, address: int, array: NDArray[Any], stream: int) -> None:
        """Copy a contiguous array to the device, and wait for the copy to finish."""
        if array.nbytes:
            with self as call:
                call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, stream)
                call("cuStreamSynchronize", stream)

    def download(self, address: int, array: NDArray[Any], stream: int) -> NDArray[Any]:
        if array.nbytes:
            with self as call:
                call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, stream)
                call("cuStreamSynchronize", stream)
        return array

    def release_with(self, owner: object, name: str, handle: Any) -> None:
        """Call a driver function when `owner` is collected. At exit the driver frees everything."""
        weakref.finalize(owner, self._release, os.getpid(), name, handle).atexit = False

    def _release(self, process: int, name: str, handle: Any) -> None:
        if process == os.getpid():
            with self as call:
                call(name, handle)


class Memory:
    """An allocation on a GPU, which is freed with this object."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self.size, self.address = size, 0
        if size:
            try:
                with gpu as call:
                    self.address = int(call("cuMemAlloc", size))
            except DriverError as error:
                wanted = f"{size / 1e9:,.3g} GB of the {gpu.name}'s {gpu.memory_size / 1e9:,.3g}"
                raise DriverError(f"{error} probad asked for {wanted}.") from None
            gpu.release_with(self, "cuMemFree", self.address)


_gpu_by_ordinal = functools.cache(Gpu)


def current_gpu() -> Gpu:
    """Return the GPU that this thread last selected through any library, or else the first."""
    call = _driver().call
    return _gpu_by_ordinal(int(call("cuCtxGetDevice")) if int(call("cuCtxGetCurrent")) else 0)


def gpu_holding(address: int) -> Gpu:
    driver = _driver()
    attribute = driver.bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return _gpu_by_ordinal(driver.call("cuPointerGetAttribute", attribute, address))


def status() -> str:
    """Return one line on the GPU that would be used, or on why there is none."""
    try:
        gpu = current_gpu()
    except ProbadError as error:
        return f"none. {error}"
    return f"{gpu.name}, {gpu.memory_size / 1e9:.0f} GB"
