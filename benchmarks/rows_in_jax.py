"""JAX versions of the functions in rows.py, summed over arrays, with constant terms hoisted."""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln

jax.config.update("jax_enable_x64", True)


def weibull(theta, x):
    c, scale = theta
    log_z = jnp.log(x) - jnp.log(scale)
    return x.size * jnp.log(c / scale) + ((c - 1) * log_z - jnp.exp(c * log_z)).sum()


def student_t(theta, x):
    df, loc, scale = theta
    constant = gammaln((df + 1) / 2) - gammaln(df / 2) - 0.5 * jnp.log(df * jnp.pi * scale**2)
    return (
        x.size * constant - (df + 1) / 2 * jnp.log1p((x - loc) ** 2 * (1 / (df * scale**2))).sum()
    )


def gev(theta, x):
    c, loc, scale = theta
    log_t = jnp.log(1 - c / scale * (x - loc))
    return ((1 / c - 1) * log_t - jnp.exp(log_t * (1 / c))).sum() - x.size * jnp.log(scale)


def mixture(theta, x):
    w, mu, sigma, rate = theta
    height = w / (sigma * jnp.sqrt(2 * jnp.pi))
    background = jnp.where(x >= 0, (1 - w) * rate * jnp.exp(-rate * x), 0.0)
    return jnp.log(height * jnp.exp(-0.5 / sigma**2 * (x - mu) ** 2) + background).sum()


def negbin_reg(theta, y, X):
    r, eta = 1 / theta[-1], X @ theta[:-1]
    terms = gammaln(y + r) - gammaln(y + 1) + y * eta - (r + y) * jnp.log(r + jnp.exp(eta))
    return terms.sum() + y.size * (r * jnp.log(r) - gammaln(r))
