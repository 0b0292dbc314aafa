"""NumPyro's NUTS on a case, at its default settings and with 1,000 warm-up iterations."""

import math
from types import FunctionType

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import ImproperUniform, constraints

_WARMUP = _DRAWS = 1000
_CHAINS = 4


def _autoregression(z, phi):
    shocks = z.at[0].divide(jnp.sqrt(1 - phi * phi))
    return jax.lax.scan(lambda state, shock: (phi * state + shock,) * 2, 0.0, shocks)[1]


def _support(parameter):
    if parameter.upper < math.inf:
        return constraints.interval(parameter.lower, parameter.upper)
    return constraints.real if parameter.lower == -math.inf else constraints.positive


def sampler(case):
    """Return a function of a seed that gives the draws, the divergences and the gradients used."""
    numpyro.enable_x64()
    names = {"np": jnp, "autoregression": _autoregression}
    log_density = FunctionType(case.log_density.__code__, names)

    def model():
        values = {
            name: numpyro.sample(name, ImproperUniform(_support(each), (), each.shape or ()))
            for name, each in case.parameters.items()
        }
        numpyro.factor("density", log_density(**case.data, **values))

    @jax.jit
    def chain(key):
        def step(state, _):
            state = kernel.sample(state, (), {})
            return state, (state.z, state.num_steps, state.diverging)

        kernel = numpyro.infer.NUTS(model)
        state = kernel.init(key, _WARMUP, None, (), {})
        _, (z, steps, diverging) = jax.lax.scan(step, state, length=_WARMUP + _DRAWS)
        z = jax.vmap(kernel.postprocess_fn((), {}))({k: v[_WARMUP:] for k, v in z.items()})
        return z, diverging[_WARMUP:].sum(), steps.sum()

    def run(seed):
        chains = map(chain, jax.random.split(jax.random.key(seed), _CHAINS))
        z, divergences, steps = zip(*chains, strict=True)
        draws = {name: np.stack([each[name] for each in z]) for name in case.parameters}
        return draws, int(sum(divergences)), int(sum(steps))

    return run
