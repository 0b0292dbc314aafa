"""The choice between the CPU and the GPU, for data in memory."""

from dataclasses import dataclass
from typing import Any

from probad._typing import Array
from probad.backends.arguments import Arguments
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.cuda.rows import GpuRowSum
from probad.backends.ragged import without_ragged
from probad.backends.row_sum import RowSum

_DEVICES = ("cpu", "cuda")


@dataclass(frozen=True)
class Hardware:
    """The `device` and `threads` options, as a `Backend`."""

    device: str = "cpu"
    threads: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.device, str) and self.device in _DEVICES):
            choices = " or ".join(map(repr, _DEVICES))
            raise ValueError(f"device must be {choices}, not {self.device!r}.")

    @property
    def is_gpu(self) -> bool:
        return self.device == "cuda"

    def row_sum(self, function: Any, arguments: Arguments, weights: Array | None) -> RowSum:
        kind = GpuRowSum if self.is_gpu else CpuRowSum
        return kind(*without_ragged(function, arguments), weights=weights, threads=self.threads)


CPU = Hardware()
