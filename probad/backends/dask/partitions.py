"""Aligning Dask collections into common partitions, and running passes over them."""

import itertools
import math
import pickle
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from probad.errors import DataError

T = TypeVar("T")

_FAN_IN = 8  # results that one task combines


class _Span(NamedTuple):
    """A range of rows in a block that should have `length` rows. With no length, all of them."""

    block: int
    start: int = 0
    stop: int = 0
    length: int | None = None


class Partitions:
    """Aligned collections. A partition has a block of each: an array, Series or DataFrame."""

    def __init__(self, collections: Sequence[Any]) -> None:
        # The graph is optimised once, so that every pass sees the same blocks.
        self._graph, self._keys = _optimised(collections)
        self._lengths = [_known_lengths(each) for each in collections]
        self._spans: list[list[_Span]] = []

    def __len__(self) -> int:
        return len(self._spans)

    def __getstate__(self) -> dict[str, Any]:
        """Serialize the graph with cloudpickle, since it may hold a lambda."""
        import cloudpickle

        return vars(self) | {"_graph": cloudpickle.dumps(self._graph)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _graph=pickle.loads(state["_graph"]))

    def pair_blocks(self) -> bool:
        """Pair the blocks in order. Return False if their number or known lengths differ."""
        if len(set(map(len, self._keys))) > 1 or len(set(self._lengths) - {None}) > 1:
            return False
        self._spans = [[_Span(block)] * len(self._keys) for block in range(len(self._keys[0]))]
        return True

    def count_rows(self) -> list[int]:
        """Return each collection's length. That takes a pass if its blocks' are unknown."""
        from dask.task_spec import List, Task, TaskRef

        for position, keys in enumerate(self._keys):
            if self._lengths[position] is None:
                name = _unique_name("length")
                blocks = (TaskRef(_first(key)) for key in keys)
                tasks = [Task((name, n), _length, block) for n, block in enumerate(blocks)]
                tasks.append(Task(name, tuple, List(*(task.ref() for task in tasks))))
                self._lengths[position] = self._compute(tasks)
        return [sum(lengths or ()) for lengths in self._lengths]

    def align_blocks(self) -> None:
        """Split wherever a block of any collection ends. `count_rows` must be called first."""
        edges = [np.cumsum([0, *(lengths or ())]) for lengths in self._lengths]

        def span(own: np.ndarray, start: int, stop: int) -> _Span:
            block = int(np.searchsorted(own, start, side="right")) - 1
            first, last = map(int, own[block : block + 2])
            return _Span(block, start - first, stop - first, last - first)

        cuts = np.unique(np.concatenate(edges)).tolist()
        self._spans = [[span(own, *rows) for own in edges] for rows in itertools.pairwise(cuts)]

    def map_reduce(
        self,
        job: Callable[[int, list[Any]], T],
        combine: Callable[[list[T]], T],
        numbers: Iterable[int],
    ) -> T:
        """Run `job(number, blocks)` on some partitions, and combine the results in their order.

        The tree that combines them depends on their number alone, never on the scheduler.
        """
        from dask.task_spec import DataNode, List, Task, TaskRef

        def refer(key: Any) -> Any:
            return List(*map(refer, key)) if isinstance(key, list) else TaskRef(key)

        name, shared_job = _unique_name("partition"), DataNode(_unique_name("job"), job)
        level = []
        for number in numbers:
            spans = self._spans[number]
            blocks = [keys[span.block] for keys, span in zip(self._keys, spans, strict=True)]
            level.append(Task((name, number), _run, shared_job.ref(), number, refer(blocks), spans))
        tasks = [shared_job, *level]
        while len(level) > 1:
            name = _unique_name("combine")
            level = [
                Task((name, n), combine, List(*(task.ref() for task in level[n : n + _FAN_IN])))
                for n in range(0, len(level), _FAN_IN)
            ]
            tasks += level
        return self._compute(tasks)

    def _compute(self, tasks: list[Any]) -> Any:
        """Return the result of the last task, from whichever scheduler is active."""
        from dask.delayed import Delayed
        from dask.highlevelgraph import HighLevelGraph

        name, graph = _unique_name("pass"), self._graph
        layers = {**graph.layers, name: {task.key: task for task in tasks}}
        whole = HighLevelGraph(layers, {**graph.dependencies, name: set(graph.layers)})
        return Delayed(tasks[-1].key, whole, layer=name).compute()


def is_array(collection: Any) -> bool:
    """Return whether it is a Dask array, rather than a Series or a DataFrame."""
    return hasattr(type(collection), "numblocks")


def _unique_name(kind: str) -> str:
    return f"probad-{kind}-{uuid.uuid4().hex}"


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    is_known = is_array(collection) and not math.isnan(collection.shape[0])
    return collection.chunks[0] if is_known else None


def _optimised(collections: Sequence[Any]) -> tuple[Any, list[list[Any]]]:
    """Return one graph, which reads each needed block once, and each collection's keys."""
    from dask.base import collections_to_expr
    from dask.highlevelgraph import HighLevelGraph

    arrays = [each for each in collections if is_array(each)]
    frames = [each for each in collections if not is_array(each)]
    array_keys, frame_keys, graphs = [each.__dask_keys__() for each in arrays], list[Any](), []
    if arrays:
        merged = HighLevelGraph.merge(*(each.__dask_graph__() for each in arrays))
        graphs.append(arrays[0].__dask_optimize__(merged, array_keys))
    if frames:
        is_single = len(frames) == 1  # then Dask can fuse the steps that make a partition
        plan = (frames[0] if is_single else collections_to_expr(frames)).optimize()
        frame_keys = [plan.__dask_keys__()] if is_single else list(plan.__dask_keys__())
        graphs.append(plan.__dask_graph__())
    keys = [(array_keys if is_array(each) else frame_keys).pop(0) for each in collections]
    return HighLevelGraph.merge(*graphs), keys


def _first(key: Any) -> Any:
    return _first(key[0]) if isinstance(key, list) else key


def _length(block: Any) -> int:
    return int(block.shape[0])


def _run(job: Callable[[int, list[Any]], T], number: int, blocks: list[Any], spans: Any) -> T:
    return job(number, list(map(_sliced, map(_joined, blocks), spans)))


def _sliced(block: Any, span: _Span) -> Any:
    if span.length is None:
        return block
    if span.length != _length(block):
        raise DataError(
            f"Block {span.block} of a Dask collection should have {span.length} rows, but has "
            f"{_length(block)}. Its chunks are declared wrongly, or it changes between passes."
        )
    return getattr(block, "iloc", block)[span.start : span.stop]


def _joined(blocks: Any, axis: int = 1) -> Any:
    """Concatenate the blocks of an array that is also chunked along its later axes."""
    if not isinstance(blocks, list):
        return blocks
    parts = [_joined(each, axis + 1) for each in blocks]
    if len(parts) == 1:
        return parts[0]
    is_masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
    return np.ma.concatenate(parts, axis) if is_masked else np.concatenate(parts, axis)
