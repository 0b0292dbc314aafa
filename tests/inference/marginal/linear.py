"""Linear mixed models in closed form, by dense matrices and Henderson's equations."""

import functools
import math

import numpy as np
from scipy import linalg, optimize

import probad as pb
from tests.inference.marginal.models import grouped

DATA = grouped(groups=20, size=5)
SLOPES, CROSSED = "y ~ x + (1 + x | g)", "y ~ x + (1 | g) + (1 | h)"


@functools.cache
def fitted(formula=SLOPES, reml=False):
    return pb.fit(pb.regression("norm", formula), with_effects_of_h(), reml=reml)


def with_effects_of_h():
    return DATA.assign(y=DATA.y + np.sin(3.0 * DATA.h))


class LinearMixed:
    """`y ~ x` with some groups' terms. The effects follow the coefficients, as in a result.

    A vector of `variances` has each group's deviations and any correlation, and then the scale.
    """

    def __init__(self, data, terms, reml=False):
        self.data, self.terms, self.reml = data, terms, reml
        self.levels = {group: np.unique(data[group]) for group in terms}
        self.y, (self.X, self.Z) = data.y.to_numpy(), np.split(self.design(data), [2], axis=1)

    def design(self, rows):
        X = np.column_stack([np.ones(len(rows)), rows.x])
        parts = [
            (rows[group].to_numpy()[:, None] == self.levels[group])[:, :, None] * X[:, None, :count]
            for group, count in self.terms.items()
        ]
        return np.hstack([X, *(each.reshape(len(rows), -1) for each in parts)])

    def covariances(self, variances):
        found, values = {}, iter(variances)
        for group, count in self.terms.items():
            sd = np.array([next(values) for _ in range(count)])
            corr = next(values) if count > 1 else 0.0
            found[group] = np.outer(sd, sd) * (corr + (1 - corr) * np.eye(count))
        return found

    def _matrices(self, variances):
        own = self.covariances(variances).items()
        G = linalg.block_diag(*(np.kron(np.eye(len(self.levels[g])), each) for g, each in own))
        V = self.Z @ G @ self.Z.T + variances[-1] ** 2 * np.eye(len(self.y))
        return G, np.linalg.inv(V)

    def _gls(self, inverse):
        return np.linalg.solve(self.X.T @ inverse @ self.X, self.X.T @ inverse @ self.y)

    def loglik(self, variances, beta=None):
        """Return the log-likelihood, at the best coefficients unless they are given."""
        _, inverse = self._matrices(variances)
        r = self.y - self.X @ (self._gls(inverse) if beta is None else beta)
        value = np.linalg.slogdet(inverse / math.tau).logabsdet - r @ inverse @ r
        if self.reml:
            value -= np.linalg.slogdet(self.X.T @ inverse @ self.X / math.tau).logabsdet
        return value / 2

    def profile(self, index, value, start):
        """Return the highest log-likelihood with one of the variances held at a value."""
        names = [
            k for count in self.terms.values() for k in ["sd"] * count + ["corr"] * (count > 1)
        ]
        bounds = [(-1, 1) if name == "corr" else (0, None) for name in names] + [(0.05, None)]
        del bounds[index]
        found = optimize.minimize(
            lambda rest: -self.loglik(np.insert(rest, index, value)),
            np.delete(start, index),
            bounds=bounds,
            tol=1e-12,
        )
        return -found.fun

    def mode(self, outer):
        """Return the coefficients and effects, given what is not integrated out."""
        G, inverse = self._matrices(outer if self.reml else outer[2:])
        beta = self._gls(inverse) if self.reml else outer[:2]
        return np.append(beta, G @ self.Z.T @ inverse @ (self.y - self.X @ beta))

    def conditional(self, variances):
        """Return the inverse of the matrix of Henderson's equations, in what is integrated out."""
        G, _ = self._matrices(variances)
        W = np.hstack([self.X, self.Z])
        matrix = W.T @ W / variances[-1] ** 2 + linalg.block_diag(
            np.zeros((2, 2)), np.linalg.inv(G)
        )
        if self.reml:
            return np.linalg.inv(matrix)
        return linalg.block_diag(np.zeros((2, 2)), np.linalg.inv(matrix[2:, 2:]))

    def joint(self, result):
        """Return the mode at a result's estimates, and its conditional and total covariances."""
        estimates, first = result.summary().estimate.to_numpy(), 2 * self.reml
        outer, cov = estimates[first:], result.cov.to_numpy()[first:, first:]
        moves = 1e-5 * np.eye(outer.size)
        slopes = np.array([self.mode(outer + h) - self.mode(outer - h) for h in moves]).T / 2e-5
        conditional = self.conditional(estimates[2:])
        return self.mode(outer), conditional, conditional + slopes @ cov @ slopes.T


def closed_form(formula=SLOPES, reml=False):
    terms = {"g": 2} if formula == SLOPES else {"g": 1, "h": 1}
    return LinearMixed(with_effects_of_h(), terms, reml)


def errors_of(rows, cov):
    return np.sqrt(np.einsum("ij,jk,ik->i", rows, cov, rows))
