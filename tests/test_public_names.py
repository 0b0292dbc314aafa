"""The public names are a promise, so none may come or go by accident."""

import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import probad as pb

SAVED = Path(__file__).parent / "inference" / "io" / "saved"

MODULES = {
    "probad": """
        grad value_and_grad jacfwd jacrev jacobian hessian jvp hvp vjp vectorize
        custom_jvp stop_gradient odeint root fsolve quad
        likelihood model Model LogDensity shared raw ragged Censored
        regression latent real positive interval simplex ordered positive_ordered cholesky_corr
        fit laplace sample load compare lr_test FitResult LaplaceResult Posterior
        ProbadError CompileError DataError ProbadWarning
        distributions special interop""",
    "probad.interop": "to_jax to_torch to_tensorflow",
    "probad.special": """
        expm1 log1p expit log_expit logit softplus log1mexp xlogy xlog1py logaddexp logsumexp
        erf erfc erfcx erfinv ndtr ndtri log_ndtr i0e i1e gamma gammaln digamma polygamma betaln
        gammainc gammaincc log_gammainc log_gammaincc betainc betaincc log_betainc log_betaincc
        jv j0 j1 iv ive i0 i1 kv kve k0 k1 k0e k1e wofz voigt_profile softmax log_softmax rel_entr
        stdtr solve_triangular""",
    "probad.distributions": """
        norm halfnorm skewnorm crystalball invgauss vonmises lognorm gamma invgamma chi2 beta t
        weibull_min genextreme cauchy halfcauchy laplace logistic fisk expon rayleigh gumbel_r
        gumbel_l genpareto pareto uniform
        poisson poisson_log bernoulli bernoulli_logit binom binom_logit betabinom geom nbinom
        nbinom_mean categorical multinomial dirichlet multivariate_normal lkj_cholesky
        gamma_mean beta_mean ordered_logit gengamma_prentice gompertz pearson3 burr12 invweibull
        exponnorm loguniform voigt double_crystalball
        truncated mixture zero_inflated hurdle""",
}
RESULTS = {
    "fit": """
        params stderr cov corr loglik logp aic bic nobs n_omitted converged problems distribution
        n_params summary coef_table conf_int derived pointwise_loglik scores
        predict residuals simulate latent plot plot_profile plot_latent save""",
    "laplace": """
        mode stderr cov unconstrained log_evidence pareto_k n_omitted problems
        latent summary sample plot_latent save""",
    "posterior": """
        stats n_omitted problems keys summary derived to_dataframe to_datatree plot save""",
}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize("name", MODULES)
def test_modules(name):
    module, expected = sys.modules[name], set(MODULES[name].split())
    assert set(module.__all__) == expected
    # Importing a private package makes it an attribute of probad.
    layers = {each.name for each in pkgutil.iter_modules(pb.__path__)} if module is pb else set()
    assert public(module) - (layers - expected) == expected


@pytest.mark.parametrize("kind", RESULTS)
def test_results(kind):
    assert public(pb.load(SAVED / f"{kind}.probad")) == set(RESULTS[kind].split())


def test_a_model_and_its_log_density():
    model = pb.likelihood(mu=pb.real())(lambda x, mu: -((x - mu) ** 2))
    assert public(model) == {"bind"}
    methods = {"value_and_grad", "hessian", "hvp", "constrain", "unconstrain"}
    assert public(model.bind([1.0])) == {"dim", "n_omitted", *methods}


def test_importing_probad_imports_no_framework():
    script = (
        "import sys, probad; probad.interop.to_jax, probad.interop.to_torch;"
        "print([name for name in ('jax', 'torch', 'tensorflow') if name in sys.modules])"
    )
    root = Path(inspect.getfile(pb)).parents[1]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "[]\n"
