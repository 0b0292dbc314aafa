"""A strict stand-in for `cuda.bindings.driver`, whose kernels run over a simulated grid.

Each kernel's PTX is assembled too.
"""

import collections
import ctypes
import functools
import inspect
import re
import threading

import numpy as np
from cuda.bindings import driver as real

from tests.cuda.grid import SimulatedModule
from tests.cuda.ptxas import assemble

CODES = real.CUresult
GUARD = 256  # bytes on either side of an allocation
POISON = 0xFF  # as a float, NaN

IR_OF_PTX = {}  # conftest.py fills it


@functools.cache
def simulated(ptx):
    assemble(ptx)
    return SimulatedModule(IR_OF_PTX[ptx])


def checked(*, needs_context=True):
    """Take the arguments that the real function takes, and fail if told to."""

    def decorate(method):
        name = method.__name__
        signature = inspect.signature(getattr(real, name))

        @functools.wraps(method)
        def call(self, *args):
            signature.bind(*args)
            with self.lock:
                self.calls[name] += 1
                assert self.contexts() or not needs_context, f"{name} without a context"
                if name in self.failing:
                    return self.failing[name], None
                result = method(self, *args)
            if isinstance(result, CODES):
                return result, None
            return (CODES.CUDA_SUCCESS,) if result is None else (CODES.CUDA_SUCCESS, result)

        return call

    return decorate


class FakeDriver:
    CUdevice_attribute = real.CUdevice_attribute
    CUpointer_attribute = real.CUpointer_attribute

    def __init__(self):
        self.calls, self.failing = collections.Counter(), {}
        self.allocations = {}  # by address, with their guards
        self.room, self.capability, self.count = 1 << 30, 9, 1
        self.bytes_sent = self.bytes_received = 0
        self.launch_streams = set()
        self.queued = collections.defaultdict(list)  # by stream, another library's work
        self.lock, self._stacks = threading.RLock(), collections.defaultdict(list)

    def contexts(self):
        return self._stacks[threading.get_ident()]

    def holds(self, address, size):
        return any(
            start <= address and address + size <= start + len(memory) - 2 * GUARD
            for start, memory in list(self.allocations.items())
        )

    def _finish(self, stream):
        for work in self.queued.pop(stream, ()):
            work()

    @checked(needs_context=False)
    def cuInit(self, flags):
        assert flags == 0

    @checked(needs_context=False)
    def cuDeviceGetCount(self):
        return self.count

    @checked(needs_context=False)
    def cuDeviceGet(self, ordinal):
        assert 0 <= ordinal < self.count
        return real.CUdevice(ordinal)

    @checked(needs_context=False)
    def cuDeviceGetName(self, length, device):
        return b"Simulated GPU\0".ljust(length)

    @checked(needs_context=False)
    def cuDeviceTotalMem(self, device):
        return self.room

    @checked(needs_context=False)
    def cuDeviceGetAttribute(self, attribute, device):
        assert attribute.name.endswith("CAPABILITY_MAJOR")
        return self.capability

    @checked(needs_context=False)
    def cuDevicePrimaryCtxRetain(self, device):
        return real.CUcontext(100 + int(device))

    @checked(needs_context=False)
    def cuCtxGetCurrent(self):
        return (self.contexts() or [real.CUcontext(0)])[-1]

    @checked()
    def cuCtxGetDevice(self):
        return real.CUdevice(int(self.contexts()[-1]) - 100)

    @checked(needs_context=False)
    def cuCtxPushCurrent(self, context):
        self.contexts().append(context)

    @checked()
    def cuCtxPopCurrent(self):
        return self.contexts().pop()

    @checked()
    def cuCtxSynchronize(self):
        for stream in list(self.queued):
            self._finish(stream)

    @checked()
    def cuStreamSynchronize(self, stream):
        self._finish(stream)

    @checked(needs_context=False)
    def cuPointerGetAttribute(self, attribute, address):
        assert attribute.name.endswith("DEVICE_ORDINAL")
        return 0 if self.holds(address, 1) else CODES.CUDA_ERROR_INVALID_VALUE

    @checked()
    def cuMemAlloc(self, size):
        assert size > 0
        if size + sum(map(len, list(self.allocations.values()))) > self.room:
            return CODES.CUDA_ERROR_OUT_OF_MEMORY
        memory = np.full(size + 2 * GUARD, POISON, np.uint8)
        self.allocations[memory.ctypes.data + GUARD] = memory
        return real.CUdeviceptr(memory.ctypes.data + GUARD)

    @checked()
    def cuMemFree(self, address):
        self.allocations.pop(address)[:] = POISON

    @checked()
    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        assert self.holds(target, size)
        self._finish(stream)
        self.bytes_sent += size
        ctypes.memmove(target, source, size)

    @checked()
    def cuMemcpyDtoHAsync(self, target, source, size, stream):
        # A module's constants, such as its exceptions, lie in no allocation.
        assert self.holds(source, size) or not self.holds(source, 1)
        self._finish(stream)
        self.bytes_received += size
        ctypes.memmove(target, source, size)

    @checked()
    def cuMemsetD8Async(self, target, byte, size, stream):
        assert self.holds(target, size)
        ctypes.memset(target, byte, size)

    @checked()
    def cuModuleLoadData(self, image):
        assert image.endswith(b"\0")
        return image[:-1]

    @checked()
    def cuModuleUnload(self, ptx):
        assert ptx in IR_OF_PTX

    @checked()
    def cuModuleGetFunction(self, ptx, name):
        found = re.search(rb"\.visible \.entry %s\(([^)]*)\)" % name, ptx)
        if not found:
            return CODES.CUDA_ERROR_NOT_FOUND
        return ptx, name.decode(), re.findall(rb"\.param \.[a-z](\d+)", found[1])

    @checked()
    def cuLaunchKernel(self, function, *args):
        (blocks, *across), (threads, *within) = args[:3], args[3:6]
        shared, stream, parameters, extra = args[6:]
        assert 0 < blocks < 2**31 and threads == 128 and across == within == [1, 1]
        assert shared == extra == 0
        ptx, name, bits = function
        module = simulated(ptx)
        assert bits == [b"64"] * len(module.parameters[name])
        pointers = (ctypes.POINTER(ctypes.c_int64) * len(bits)).from_address(parameters)
        words = np.array([pointer[0] for pointer in pointers])
        for word, kind in zip(words.tolist(), module.parameters[name], strict=True):
            assert kind != "ptr" or not word or self.holds(word, 0), "a pointer to host memory"
        self._finish(stream)
        self.launch_streams.add(stream)
        module.run(name, words, blocks, threads)
        for memory in list(self.allocations.values()):
            assert memory[:GUARD].min() == memory[-GUARD:].min() == POISON, "a write out of bounds"
