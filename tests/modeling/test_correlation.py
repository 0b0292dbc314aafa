"""The constraint of correlation matrices: its map and Jacobian, its bounds, and the LKJ prior."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import probad as pb
from probad import distributions as d
from probad.modeling.binding import bind
from probad.modeling.native.density import NativeDensity
from probad.modeling.options import Options
from probad.modeling.parameters import Parameter
from probad.modeling.transforms.constraints import Correlation
from probad.modeling.transforms.parameterization import parameterize
from probad.modeling.transforms.unconstrained import Unconstrained, constrain_draws


def distance(target, weight, a, r):
    total = a * a
    for i in range(len(r)):
        for j in range(i):
            total += weight * (r[i, j] - target[i, j]) ** 2
    return -0.5 * total


def model_of(*sizes):
    declared = Parameter(-1.0, 1.0, (sum(sizes),) * 2, constraint=Correlation(sizes))
    return pb.model(a=pb.real(), r=declared)(distance)


def data_for(sizes, target=0.3, weight=1.0):
    return {"target": np.full((sum(sizes),) * 2, target), "weight": weight}


def density_of(sizes, weight=1.0, **options):
    return bind(model_of(*sizes), data_for(sizes, weight=weight), Options.parse(**options))


def matrix_of(partials, sizes):
    """Undo the conditioning one variable at a time, by the recursion of Yule and Kendall."""
    blocks, remaining = [], iter(partials)
    for size in sizes:
        z, block = np.zeros((size, size)), np.eye(size)
        for i, j in zip(*np.tril_indices(size, -1), strict=True):
            value = z[i, j] = next(remaining)
            for k in reversed(range(j)):
                value = value * np.sqrt((1 - z[i, k] ** 2) * (1 - z[j, k] ** 2)) + z[i, k] * z[j, k]
            block[i, j] = block[j, i] = value
        blocks.append(block)
    return linalg.block_diag(*blocks)


def differences(function, x, step=1e-6):
    columns = [
        (function(x + each) - function(x - each)) / (2 * step) for each in step * np.eye(x.size)
    ]
    return np.array(columns).T


@pytest.mark.parametrize("sizes", [(2,), (4,), (3, 1, 2)])
def test_the_map_its_inverse_and_its_derivatives(sizes):
    objective = parameterize(density_of(sizes), jacobian=True)
    x = np.random.default_rng(0).uniform(-0.9, 0.9, objective.start.size)
    assert (
        objective.lower.tolist() == [-np.inf] + [-1] * (x.size - 1) == (-objective.upper).tolist()
    )
    theta = objective.theta(x)
    assert_allclose(theta[1:], matrix_of(x[1:], sizes).ravel(), atol=1e-15)
    assert_allclose(objective.coordinates(theta), x, atol=1e-13)
    assert_allclose(
        objective.tangents(x, np.eye(x.size)), differences(objective.theta, x), atol=1e-8
    )

    is_free = np.tril(matrix_of(x[1:], sizes), -1) != 0
    jacobian = differences(lambda z: matrix_of(z, sizes)[is_free], x[1:])
    value, gradient, hessian = objective.hessian(x)
    assert_allclose(value - objective.inner.value(theta), np.linalg.slogdet(jacobian)[1], atol=1e-7)
    assert_allclose(gradient, differences(objective.value, x), atol=1e-7)
    assert_allclose(hessian, differences(lambda x: objective.gradient(x)[1], x), atol=1e-6)
    assert_allclose(objective.hvp(x, x)[1], hessian @ x, atol=1e-12)
    assert pickle.loads(pickle.dumps(objective)).value(x) == value


@pytest.mark.parametrize("end", [-1.0, 1.0])
def test_two_rows_have_all_derivatives_at_a_bound(end):
    objective = parameterize(density_of((2,)), jacobian=False)
    value, gradient, hessian = objective.hessian(np.array([0.0, end]))
    assert_allclose([value, *gradient], [-0.5 * (end - 0.3) ** 2, 0, 0.3 - end])
    assert_array_equal(hessian, -np.eye(2))


@pytest.mark.parametrize("held", range(1, 7))
def test_more_rows_have_the_derivatives_in_the_other_coordinates(held):
    objective = parameterize(density_of((4,)), jacobian=False)
    others, x = np.arange(7) != held, np.random.default_rng(held).uniform(-0.9, 0.9, 7)
    x[held] = (-1) ** held

    def at(rest):
        return np.insert(rest, held, x[held])

    value, gradient, hessian = objective.hessian(x)
    assert_allclose(value, distance(np.full((4, 4), 0.3), 1, x[0], matrix_of(x[1:], (4,))))
    assert_allclose(
        gradient[others], differences(lambda y: objective.value(at(y)), x[others]), atol=1e-8
    )
    expected = differences(lambda y: objective.gradient(at(y))[1][others], x[others])
    assert_allclose(hessian[np.ix_(others, others)], expected, atol=1e-8)
    expected = differences(lambda y: objective.theta(at(y)), x[others])
    assert_allclose(objective.tangents(x, np.eye(7)[:, others]), expected, atol=1e-8)
    back = objective.coordinates(objective.theta(x))
    assert back[held] == x[held]
    assert_allclose(objective.theta(back), objective.theta(x), atol=1e-14)


def test_a_partial_correlation_that_is_undetermined_is_zero():
    singular = np.array([[1, -1, 0.5], [-1, 1, -0.5], [0.5, -0.5, 1]])
    assert Correlation((3,)).unconstrain(singular).tolist() == [-1, 0.5, 0]
    assert Correlation((3,)).unconstrain(np.ones((3, 3))).tolist() == [1, 1, 0]


def test_the_samplers_code_and_its_draws_apply_the_bounds():
    density = density_of((3, 2), prior={"r": d.lkj_cholesky(2.0)})
    objective, u = Unconstrained(density, jacobian=True), np.array([0.3, -2.5, 1.5, 0.4, 3.0])
    value, gradient = NativeDensity(density, objective.inner).value_and_grad(u)
    assert_allclose(value, objective.value(u))
    assert_allclose(gradient, differences(objective.value, u), atol=1e-7)
    expected = matrix_of(np.tanh(u[1:] / 2), (3, 2)).ravel()
    assert_allclose(constrain_draws(density.layout, np.array([u, u]))[1, 1:], expected)


@pytest.mark.parametrize("eta", [0.5, 1.0, 3.0])
def test_lkj_makes_the_partial_correlations_independent_betas(eta):
    """This is the vine method of Lewandowski, Kurowicka and Joe, so it checks the constant too."""
    density = density_of((4, 1, 2), weight=0.0, prior={"r": d.lkj_cholesky(eta)})
    z = np.random.default_rng(1).uniform(-0.9, 0.9, 7)
    shapes = eta + np.array([2, 2, 1, 2, 1, 0, 0]) / 2
    expected = stats.beta.logpdf(z, shapes, shapes, loc=-1, scale=2).sum()
    assert_allclose(parameterize(density, jacobian=True).value(np.append(0, z)), expected)


def test_an_estimate_has_one_row_an_interval_within_its_bounds_and_a_file(tmp_path):
    result = pb.fit(model_of(2, 1), data_for((2, 1), target=0.8, weight=25.0))
    assert_allclose([result.params["r"][0, 1], result.stderr["r"][1, 0]], [0.8, 0.2], rtol=1e-6)
    assert list(result.summary().index) == list(result.cov.index) == ["a", "r[0,1]"]
    assert list(result.coef_table().index) == [("a", ""), ("r", "0,1")]
    lower, upper = result.conf_int("r").loc["r[0,1]"]
    assert -1 < lower < 0.8 < upper < 1
    assert result.conf_int("r[1,0]").loc["r[1,0]"].tolist() == pytest.approx([lower, upper])
    profiled = result.conf_int("r", method="profile").loc["r[0,1]"]
    assert_allclose(profiled, [0.8 - 0.2 * stats.norm.ppf(0.975), 1], atol=1e-4)
    assert_allclose(result.derived(lambda r: r[1, 0])["stderr"], 0.2, rtol=1e-6)

    result.save(path := tmp_path / "fit.probad")
    for copy in (pb.load(path), pickle.loads(pickle.dumps(result))):
        assert copy.coef_table().equals(result.coef_table())
        assert (copy.n_params, str(copy)) == (2, str(result))
    with zipfile.ZipFile(path) as saved, zipfile.ZipFile(bad := tmp_path / "bad", "w") as changed:
        header = json.loads(saved.read("probad.json"))
        assert (header["version"], header["parameters"][1]["blocks"]) == (2, [2, 1])
        header["parameters"][1]["blocks"] = [2, 2]
        for name in saved.namelist():
            changed.writestr(
                name, json.dumps(header) if name == "probad.json" else saved.read(name)
            )
    with pytest.raises(pb.ProbadError, match="blocks of sizes"):
        pb.load(bad)


def test_a_correlation_of_one_is_at_a_bound():
    with pytest.warns(pb.ProbadWarning, match=r"r\[0,1\] = 1\b"):
        result = pb.fit(model_of(2), data_for((2,), target=1.5))
    assert [(p.code, p.parameters) for p in result.problems] == [("at_bound", ("r[0,1]",))]
    assert_allclose([result.params["r"][0, 1], result.stderr["a"]], [1, 1])


@pytest.mark.parametrize(
    ("sizes", "options", "partials"),
    [
        ((2,), {"start": {"r": 0.4}}, [0.4]),
        ((2,), {"start": {"r": [[1, -0.4], [-0.4, 1]]}}, [-0.4]),
        ((2,), {"fixed": {"r": -1}}, [-1]),
        ((2,), {"fixed": {"r[0,1]": 0.4}, "start": {"r": 0.1}}, [0.4]),
        ((1, 2), {"fixed": {"r[2,1]": 1}}, [1]),
        ((3,), {"start": {"r[0,2]": 0.4}}, [0, 0.4, 0]),
        ((3,), {"fixed": {"r": np.ones((3, 3))}}, [1, 1, 0]),
        ((1, 1), {"fixed": {"r": 0}}, []),
    ],
)
def test_ways_to_give_a_value(sizes, options, partials):
    r = density_of(sizes, **options).layout.parameters["r"]
    assert_allclose(r.value, matrix_of(partials, sizes))
    assert r.is_fixed == ("fixed" in options)


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ((2,), {"start": {"r": 1}}, "positive definite"),
        ((2,), {"fixed": {"r": 1.5}}, r"correlation matrix, but entry \[0,1\] is 1.5"),
        ((2,), {"start": {"r": [[2, 0], [0, 1]]}}, "1 on its diagonal"),
        ((2,), {"start": {"r": [[1, 0], [0.5, 1]]}}, "symmetric"),
        ((2,), {"fixed": {"r[0,1]": 0.1, "r[1,0]": 0.2}}, "symmetric"),
        ((2,), {"start": {"r": [0.5]}}, "has shape"),
        ((3,), {"fixed": {"r": -0.6}}, "semidefinite, but it has the eigenvalue -0.2"),
        ((3,), {"fixed": {"r[0,1]": 0}}, "only all together"),
        ((2, 1), {"start": {"r[0,2]": 0.5}}, "0 for independent terms"),
        ((1, 1), {"fixed": {"r": 0.5}}, "0 for independent terms"),
        ((2,), {"bounds": {"r": (0, 1)}}, "takes no bounds"),
        ((2,), {"bounds": {"r[0,1]": (0, 1)}}, "ties its entries"),
        ((2,), {"prior": {"r[0,1]": d.norm()}}, "ties its entries"),
        ((2,), {"prior": {"r": d.norm()}}, "Use a frozen lkj_cholesky"),
        ((2,), {"prior": {"r": d.lkj_cholesky(-1.0)}}, "not valid"),
    ],
)
def test_bad_options(sizes, options, message):
    with pytest.raises(ValueError, match=message):
        density_of(sizes, **options)
