"""Seeds, threads, progress and Ctrl-C, and what can be done with the draws."""

import _thread
import math
import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import probad as pb
from probad.backends import native_sum
from probad.mcmc.chain import Chain
from tests.inference.sampling.models import gaussian, grouped, problems, sample_warned

UNIT = {"precision": np.eye(2), "edge": math.inf}


def rows(count):
    random = np.random.default_rng(0)
    group = random.integers(3, size=count)
    return {"y": random.normal(group, 2.0), "group": group, "groups": 3}


def assert_same(first, second):
    assert_array_equal(first.to_dataframe(), second.to_dataframe())
    assert first.stats.keys() == second.stats.keys() and first.problems == second.problems
    for name, values in first.stats.items():
        assert_array_equal(values, second.stats[name], strict=True)


def test_a_seed_gives_the_same_draws_on_any_number_of_threads(monkeypatch):
    helpers, original = [], native_sum.NativeSum.helper_threads
    monkeypatch.setattr(
        native_sum.NativeSum,
        "helper_threads",
        lambda own: helpers.append(own._helpers) or original(own),
    )
    data, options = rows(40_000), {"chains": 2, "warmup": 60, "draws": 20, "seed": 5}
    alone, _ = sample_warned(grouped, data, threads=1, **options)
    assert_same(alone, sample_warned(grouped, data, threads=2, **options)[0])
    assert not any(helpers)
    assert_same(alone, sample_warned(grouped, data, threads=4, **options)[0])
    assert sum(helpers) == 2  # the spare threads went to the rows
    assert alone["sigma"].mean() == pytest.approx(2, rel=0.02)


def test_chains_and_seeds_have_independent_streams():
    first, second = (pb.sample(gaussian, UNIT, seed=seed)["x"][..., 0] for seed in (1, 2))
    assert np.abs(np.corrcoef(first, second) - np.eye(8)).max() < 0.15
    assert_array_equal(pb.sample(gaussian, UNIT, seed=1, chains=2)["x"][..., 0], first[:2])


def test_a_legacy_random_state_is_a_seed_too():
    assert_same(*(pb.sample(gaussian, UNIT, seed=np.random.RandomState(1)) for _ in range(2)))


def test_progress_has_a_bar_for_each_chain_and_is_silent_when_piped(capsys, monkeypatch):
    monkeypatch.setattr("probad.inference.progress._QUIET_SECONDS", 0.0)
    pb.sample(gaussian, UNIT, seed=1)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("probad.inference.progress._is_terminal", lambda: True)
    pb.sample(gaussian, UNIT, seed=1, chains=3)
    assert re.search(r"\rSampling (\|#+){3}\| 100%, \d+ s *\n$", capsys.readouterr().err)


@pytest.mark.parametrize("in_warm_up", [False, True])
def test_ctrl_c_returns_the_draws_so_far(monkeypatch, in_warm_up):
    advance = Chain.advance

    def interrupting(chain):
        advance(chain)
        if in_warm_up or chain.kept >= 2000:
            _thread.interrupt_main()
            while not chain.target.halt[0]:
                pass

    whole = pb.sample(gaussian, UNIT, draws=8000, seed=1)
    monkeypatch.setattr(Chain, "advance", interrupting)
    part, (message,) = sample_warned(gaussian, UNIT, draws=8000, seed=1, threads=1)
    length = 0 if in_warm_up else 1000
    assert f"interrupted. The result has {length:,} draws of 8,000 from 4 chains" in message
    assert_array_equal(part["x"], whole["x"][:, :length])
    assert "x[1]" in str(part) and len(part.summary()) == 2


@pytest.mark.parametrize(("warmup", "draws"), [(0, 1), (1, 3), (12, 5), (30, 50)])
def test_very_short_runs_are_reported(warmup, draws):
    result, _ = sample_warned(gaussian, UNIT, warmup=warmup, draws=draws, seed=1)
    assert result["x"].shape == (4, draws, 2) and "low_ess" in problems(result)


def test_draws_are_saved_pickled_and_given_to_arviz_whole(tmp_path):
    data = rows(30)
    result = pb.sample(grouped, data, seed=1)
    result.save(tmp_path / "draws")
    assert_same(pb.load(tmp_path / "draws"), result)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    tree = result.to_datatree()
    names = "lp diverging energy n_steps tree_depth step_size acceptance_rate reached_max_treedepth"
    assert set(tree["sample_stats"]) == set(names.split())
    sigma = result["sigma"][..., None]
    expected = -0.5 * ((data["y"] - result["means"][..., data["group"]]) / sigma) ** 2 - np.log(
        sigma
    )
    assert_allclose(tree["log_likelihood"]["y"], expected, rtol=1e-10, atol=1e-12)
    assert_array_equal(tree["observed_data"]["y"], data["y"])


def test_the_plot_marks_real_divergences():
    result, _ = sample_warned(gaussian, UNIT | {"edge": 2.5}, seed=1)
    figure = result.plot()
    plt.close(figure)
    lengths = [len(line.get_xdata()) for axes in figure.axes for line in axes.lines]
    assert lengths.count(result.stats["diverging"].sum()) == len(figure.axes)


def test_an_empty_constrained_parameter_before_another():
    @pb.model(unused=pb.simplex((0, 3)), m=pb.real(shape=2))
    def standard(unused, m):
        return -0.5 * (m[0] ** 2 + m[1] ** 2)

    assert_allclose(pb.sample(standard, seed=0)["m"].std(axis=(0, 1)), 1, rtol=0.1)
