import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from probad.mcmc import convergence
from probad.mcmc.convergence import bfmi, mcse_mean, mixing


def r_hat(draws):
    return mixing(draws).r_hat


def ess_bulk(draws):
    return mixing(draws).ess_bulk


def ess_tail(draws):
    return mixing(draws).ess_tail


ALL = r_hat, ess_bulk, ess_tail, mcse_mean


def chains(phi, shape):
    """Stationary AR(1) chains with a standard normal marginal."""
    noise = np.random.default_rng(0).standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - phi**2)
    return signal.lfilter([1], [1, -phi], noise, axis=1)


@pytest.mark.parametrize(
    ("phi", "shape", "from_arviz"),  # version 1.3.0
    [
        (0.0, (4, 1000), [1.000337913866, 3926.117471181, 4027.693947354, 0.03143461060332]),
        (0.9, (4, 1000), [1.026632897208, 184.9423438584, 330.0531654993, 0.1391332468494]),
        (0.9, (2, 51), [1.128030041536, 11.80707860081, 10.74999104167, 0.9019679747999]),
        (-0.7, (4, 1000), [1.000433412174, 14408.23996531, 2749.961527153, 0.03867797410239]),
        (0.999, (4, 1000), [1.960691917079, 5.528545198803, 18.64119786036, 0.5698801909854]),
    ],
)
def test_agrees_with_arviz(phi, shape, from_arviz):
    # Rounded, or the last bit would decide whether the two middle draws tie once folded.
    draws = np.round(np.exp(chains(phi, shape)) * 2**16) / 2**16
    assert_allclose([check(draws) for check in ALL], from_arviz, rtol=1e-10)


@pytest.mark.parametrize("phi", [-0.3, 0.0, 0.8])
def test_an_autoregression_has_its_known_efficiency(phi):
    draws, size = chains(phi, (4, 20_000)), 80_000 * (1 - phi) / (1 + phi)
    assert ess_bulk(draws) == pytest.approx(size, rel=0.08)
    assert mcse_mean(1e200 * draws) == pytest.approx(1e200 / np.sqrt(size), rel=0.05)


def test_r_hat_detects_a_shift_a_wider_chain_and_a_trend():
    draws, is_first = chains(0.0, (4, 500)), np.arange(4)[:, None] == 0
    assert r_hat(draws) < 1.01
    for unmixed in (draws + is_first, draws * (1 + 2 * is_first), draws + np.linspace(0, 2, 500)):
        assert r_hat(unmixed) > 1.05
    assert r_hat(np.repeat([[0.0], [1.0]], 50, axis=1)) > 100  # each chain is stuck


@pytest.mark.parametrize("check", ALL)
def test_entries_are_independent_and_constant_or_non_finite_ones_are_nan(check, monkeypatch):
    monkeypatch.setattr(convergence, "_BLOCK_SIZE", 900)
    draws = chains(0.5, (2, 100, 2, 3))
    draws[:, :, 0, 1], draws[1, 7, 1, 0], draws[0, 0, 1, 2] = 4.0, np.nan, np.inf
    expected = [[check(draws[:, :, i, j]) for j in range(3)] for i in range(2)]
    assert_allclose(check(draws), expected, rtol=1e-12)
    assert np.isnan(expected).tolist() == [[False, True, False], [True, False, True]]
    assert np.isnan(check(draws[:, :3])).all()


def test_equal_draws_share_their_rank():
    draws = chains(0.5, (3, 2, 50)).round(1)
    ranks = stats.rankdata(draws.reshape(3, -1), axis=1).reshape(draws.shape)
    assert_allclose(convergence._normal_scores(draws)[0], stats.norm.ppf((ranks - 0.375) / 100.25))


def test_bfmi_of_an_autoregression():
    assert_allclose(bfmi(chains(0.9, (2, 50_000))), [2 * (1 - 0.9)] * 2, rtol=0.08)
