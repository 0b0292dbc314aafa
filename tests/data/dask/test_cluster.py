"""On worker processes of a real cluster."""

import collections
import importlib
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

import probad as pb
from probad import distributions as d
from probad import special
from probad.backends.dask.serialization import SerializedFunction
from tests.data.dask.cases import (
    POSITIVE,
    TABLE,
    X,
    Y,
    array,
    assert_same_fit,
    bits,
    frame,
    line,
    regression,
)

NOTEBOOK = """
import numpy as np, probad as pb
from probad import distributions as d

KNOTS = np.arange(6.0)[::2]
logpdf = d.expon.logpdf

class TooLarge(Exception):
    pass

def helper(x):
    if x > 1000:
        raise TooLarge
    return x * KNOTS[1]

@pb.likelihood(scale=pb.positive())
def model(x, scale):
    return logpdf(helper(x), 0.0, scale)
"""


@pytest.fixture(scope="session")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    # Profiling would only cost CPU time.
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(n_workers=2, threads_per_worker=2, memory_limit=0, **options) as started,
    ):
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.mark.slow
def test_parquet_files_give_the_same_bits_as_one_thread(client, tmp_path):
    frame(TABLE).to_parquet(tmp_path)
    lazy, options = dd.read_parquet(tmp_path), {"weights": "w", "cov": "sandwich"}
    result = pb.fit(line, lazy, **options)
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert_same_fit(result, pb.fit(line, TABLE, **options))
    with dask.config.set(scheduler="synchronous"):
        assert bits(pb.fit(line, lazy, **options)) == bits(result)


def test_a_family_with_persisted_data(client):
    lazy = array(POSITIVE).persist()
    found, expected = pb.laplace("gamma", lazy), pb.laplace("gamma", POSITIVE)
    assert found.mode == pytest.approx(expected.mode, rel=1e-12)
    assert found.pareto_k == pytest.approx(expected.pareto_k, abs=1e-9)
    with pytest.raises(
        pb.DataError, match=f"outside the support .* in {(POSITIVE < 1).sum()} rows"
    ):
        pb.fit(d.gamma, lazy - 1)


def count_loads():
    """From now on, how often a worker makes each kernel, whether by compiling or from disk."""
    from probad.engine import kernel

    class Counted(kernel.Kernel):
        loads = collections.Counter()  # noqa: RUF012 - it is shared on purpose

        def __init__(self, function, recipe, **options):
            self.loads[function.__name__, type(recipe).__name__, repr(recipe)] += 1
            super().__init__(function, recipe, **options)

    kernel.Kernel = Counted


def loads_of_model():
    from probad.engine import kernel

    return [count for key, count in kernel.Kernel.loads.items() if key[0] == "model"]


def test_a_model_from_a_notebook_is_compiled_once_on_each_worker(client):
    exec(NOTEBOOK, names := {"__name__": "__main__"})
    client.run(count_loads)
    # The blocks differ in their layout and in their type, which must not need other code.
    strided = da.from_array(np.column_stack([POSITIVE] * 2), (50, 2))[:, 0]
    for lazy in (strided, array(POSITIVE)):
        result = pb.fit(names["model"], lazy)
        assert result.params["scale"] == pytest.approx(2 * POSITIVE.mean(), rel=1e-11)
    assert list(client.run(loads_of_model).values()) == [[1]] * 2  # the Hessian

    values = np.where(np.isin(np.arange(len(Y)), [345, 900]), 2000.0, POSITIVE)
    with pytest.raises(names["TooLarge"], match="row 345 of the data"):
        pb.fit(names["model"], array(values))


def test_probad_s_own_functions_keep_their_identity_on_workers(client):
    def arrives(serialized):
        cells = [cell.cell_contents for cell in serialized.load().__closure__]
        return cells == [[d.categorical.logpmf, special.gammainc, d.norm.logpdf]]

    parts = [d.categorical.logpmf, special.gammainc, d.norm.logpdf]
    assert client.submit(arrives, SerializedFunction(lambda: parts), pure=False).result()


def test_workers_need_a_module_only_for_its_classes(client, tmp_path, monkeypatch):
    source = (
        "import collections\nSHIFT = 0.0\nPair = collections.namedtuple('Pair', 'a b')\n"
        "def row(y, a):\n    return -0.5 * (y - a - SHIFT) ** 2\n"
        "def paired(y, a):\n    return Pair(y, a).a\n"
    )
    (path := tmp_path / "dask_test_module.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(path.stem)
    bound = pb.likelihood(a=pb.real())(module.row).bind(array(Y))
    module.SHIFT = 1.0
    assert bound([0.0]) == pytest.approx(-0.5 * Y @ Y, rel=1e-13)
    with pytest.raises(pb.ProbadError, match="cannot load paired: No module named"):
        pb.likelihood(a=pb.real())(module.paired).bind(array(Y))([0.0])


def kill_at_third_read(block, directory, block_id=None):
    if block_id == (4,):
        count = len(os.listdir(directory))
        (directory / f"{count}-{os.getpid()}").touch()
        if count == 2:
            os.kill(os.getpid(), signal.SIGKILL)
    return block


def test_a_worker_is_killed_in_the_middle_of_a_fit(client, tmp_path):
    expected = pb.fit(regression, {"y": array(Y), "X": array(X)})
    fatal = array(Y).map_blocks(kill_at_third_read, tmp_path, meta=Y[:0])
    assert bits(pb.fit(regression, {"y": fatal, "X": array(X)})) == bits(expected)
    readers = [path.name.partition("-")[2] for path in sorted(tmp_path.iterdir())]
    assert len(readers) > 3 and readers[2] not in readers[3:]  # three passes, and one read again
