"""Where data is stored: on the host, on a GPU or in Dask's partitions.

`Location.wrap` turns what is not on the host into `ParsedColumn`s as it enters, and
`Location.check_rows` chooses the kind of `CheckedRows`. The code in between has one path.
"""

import sys
from collections import UserDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad.backends.cuda.arrays import UserDeviceArray, is_on_gpu
from probad.backends.cuda.driver import current_gpu
from probad.backends.hardware import CPU, Hardware
from probad.data.checked_rows import CLUSTER, CheckedRows, InMemoryRows, Table
from probad.data.columns import ParsedColumn, as_native
from probad.data.containers import Ragged, Raw, Shared
from probad.data.dask.columns import holds_dask, wrap_column, wrap_data
from probad.data.dask.rows import DaskRows
from probad.data.groups.ragged import ParsedRagged, with_matched_groups
from probad.data.sample import RowSelector
from probad.data.snapshots import LIMIT_FOR_RESULTS

_NO_CUDA = 'its partitions are summed on CPUs, so it cannot be used with device="cuda"'


@dataclass(frozen=True)
class Location:
    """The hardware of one call, and the caller's reason, if any, to need its data in memory.

    `clusters` joins every table that is checked, so no model has to read the option itself.
    """

    hardware: Hardware = CPU
    needs_memory: str = ""
    copy_limit: int = LIMIT_FOR_RESULTS  # in bytes, for one array
    clusters: ParsedColumn | None = None

    def wrap_data(self, data: Any) -> Any:
        """Wrap a whole data set, which may be a table or one column. Nothing is computed."""
        if not self.hardware.is_gpu and "dask" not in sys.modules:
            return data
        if isinstance(data, Mapping):
            return _WrappedMapping(data, self)
        return wrap_data(data) if holds_dask(data) else self.wrap(data, "The data")

    def wrap(self, given: Any, label: str) -> Any:
        """Wrap one array. Anything on the host is returned as it is."""
        if isinstance(given, Shared | Raw):
            return type(given)(self.wrap(given.value, label))
        if isinstance(given, Ragged):
            return Ragged(self.wrap(given.value, label), self.wrap(given.by, label))
        if not (self.hardware.is_gpu and is_on_gpu(given)):
            return wrap_column(given) if holds_dask(given) else given
        array: Any = UserDeviceArray._in_place(given, label)
        is_column = array.size and array.ndim and array.dtype.kind != "c"
        return ParsedColumn("", as_native(array)) if is_column else np.asarray(array)

    def require_usable(self, column: ParsedColumn) -> None:
        """Raise if a column is in partitions, which this call cannot use."""
        if reason := self.needs_memory or (_NO_CUDA if self.hardware.is_gpu else ""):
            column.require_in_memory(column.label, reason)

    def check_rows(self, table: Table, omit: bool, selector: RowSelector | None) -> CheckedRows:
        """Check the columns, of which the last may be the weights."""
        if self.clusters and table:
            table = {**table, CLUSTER: self.clusters}
        if ParsedRagged in map(type, table.values()):
            table = with_matched_groups(table)
        if lazy := next((column for column in table.values() if column.is_lazy), None):
            self.require_usable(lazy)
            return DaskRows(table, omit, selector, self.hardware.threads)
        if self.hardware.is_gpu:
            current_gpu()  # raises if there is none, before anything is compiled
        return InMemoryRows(table, omit, self.hardware)


HOST = Location()


class _WrappedMapping(UserDict[Any, Any]):
    """A mapping whose values are wrapped on access, since unused ones may be invalid."""

    def __init__(self, data: Any, location: Location) -> None:
        self.data, self._location = data, location

    def __getitem__(self, name: Any) -> Any:
        return self._location.wrap(self.data[name], f"Column {name!r}")
