"""The latents of rows that are predicted or simulated: at their centre, or of new levels."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array, Indices
from probad.data.design.effects import EffectRows
from probad.errors import ProbadError
from probad.inference.marginal.joint_estimate import JointEstimate
from probad.modeling.density import Density
from probad.modeling.latent.declaration import Latent, NormalForm
from probad.modeling.layout import Layout
from probad.modeling.regression.fitted import RegressionRows
from probad.modeling.regression.specification import EffectNames


def random_arrays(density: Density) -> dict[str, Latent]:
    """Return the latents, and any of a formula's effects that the user has fixed."""
    found = {name: each.declared for name, each in density.latents.items()}
    for parameter, own in density.regression.state.effects.items() if density.regression else ():
        for name, sd, corr in (EffectNames.of(parameter, each.group) for each in own.values()):
            form = NormalForm(
                np.array(0.0), sd, corr if corr in density.layout.parameters else None
            )
            found.setdefault(name, Latent(form))
    return found


def level_axes(layout: Layout, name: str, column: str) -> list[int]:
    """Return the axes of a parameter that have the levels of a column."""
    return [k for k, own in enumerate(layout.parameters[name].labels) if own and own.name == column]


def why_no_new_level(density: Density, names: Collection[str], column: str, latent: bool) -> str:
    """Return why some parameters cannot have a further level of a column, or "" if they can."""
    layout, arrays = density.layout, random_arrays(density)
    indexed = [n for n in names if n in layout.parameters and level_axes(layout, n, column)]
    for name in indexed:
        if name not in arrays:
            return f"{name} is not latent, so it has no value for another."
        if latent and arrays[name].normal is None:
            return (
                f"Only a latent whose distribution is a frozen norm can have another, and that of "
                f"{name} is not. latent=False needs no levels."
            )
        form, ndim = arrays[name].normal, layout.parameters[name].value.ndim
        for given in form[:2] if latent and form else [arrays[name].centre]:
            shape = np.shape(layout.parameters[given].value if isinstance(given, str) else given)
            shape = (1,) * (ndim - len(shape)) + shape
            if any(shape[axis] > 1 for axis in level_axes(layout, name, column)):
                return f"The distribution of {name} differs between them, so it has no other."
    return "" if indexed else "The function takes no latent that could have another."


def for_prediction(
    joint: JointEstimate, density: Density, extended: Mapping[str, Collection[int]], latent: bool
) -> JointEstimate:
    """Return an estimate in which some axes of the latents have one more level.

    That level stands for all the unseen ones, since no row has two. It is at the centre of its
    distribution, and has that distribution's variance. Unless `latent`, every level is at the
    centre, and has none.
    """
    from scipy import sparse

    arrays, old = random_arrays(density), joint.layout
    if not arrays or (latent and not extended):
        return joint
    params, parameters, sources, roots = old.values(joint.theta), dict(old.parameters), [], []
    values, is_new_and_untrusted = [], []
    for name, span in old.positions.items():
        p = old.parameters[name]
        own = np.arange(span.start, span.stop).reshape(p.value.shape)
        value, is_new = np.asarray(params[name]), np.zeros(own.shape, bool)
        if name in extended:
            widths = [(0, int(axis in extended[name])) for axis in range(own.ndim)]
            own, value = np.pad(own, widths), np.pad(value, widths)
            is_new = np.pad(is_new, widths, constant_values=True)
            fixed = None if p.fixed_entries is None else np.pad(p.fixed_entries, widths)
            parameters[name] = replace(p, value=value, labels=(), fixed_entries=fixed)
        if name in arrays and (is_moved := is_new | (not latent)).any():
            centre = _centre(old, params, arrays, name, latent)
            own, value = (
                np.where(is_moved, *pair) for pair in zip(centre, (own, value), strict=True)
            )
            if not latent:
                parameters[name] = replace(parameters[name], fixed_entries=None)
        form = arrays[name].normal if latent and name in extended else None
        roots.append(_new_root(form, params, is_new) if form else sparse.csr_array((own.size, 0)))
        is_trusted = joint.is_trusted[span.start : span.stop].all()
        is_new_and_untrusted.append(is_new.ravel() & (latent and not is_trusted))
        sources.append(own.ravel())
        values.append(value.ravel())
    at, is_untrusted = np.concatenate(sources), np.concatenate(is_new_and_untrusted)
    return replace(
        joint,
        layout=Layout(list(parameters.values())),
        theta=np.concatenate(values),
        cov_factor=np.where(at[:, None] < 0, 0.0, joint.cov_factor[at]),
        is_trusted=((at < 0) | joint.is_trusted[at]) & ~is_untrusted,
        on_ridge=(at >= 0) & joint.on_ridge[at] & ~is_untrusted,
        numbers=np.where(at < 0, -1, joint.numbers[at]),
        new_factor=sparse.block_diag(roots, format="csr"),
        sources=at,
    )


def _centre(
    layout: Layout, params: Mapping[str, Any], arrays: Mapping[str, Latent], name: str, latent: bool
) -> tuple[Indices, Array]:
    """Return the positions in theta, or -1, and the values of the centre of a latent."""
    given, seen = arrays[name].centre, {name}
    while isinstance(given, str) and given in arrays.keys() - seen and not latent:
        seen.add(given)
        given = arrays[given].centre
    if not isinstance(given, str):
        return np.array(-1), np.asarray(given)
    value, span = np.asarray(params[given]), layout.positions.get(given)
    return np.array(-1) if span is None else np.reshape(span, value.shape), value


def _new_root(form: NormalForm, params: Mapping[str, Any], is_new: Any) -> Any:
    """Return a sparse factor of the covariance of an array's new entries."""
    from scipy import sparse

    scale = params[form.scale] if isinstance(form.scale, str) else form.scale
    entries, root = np.flatnonzero(is_new), _correlation_root(form, params, 1)
    scales = np.broadcast_to(scale, is_new.shape)[is_new], (entries, np.arange(entries.size))
    blocks = sparse.kron(sparse.identity(entries.size // len(root)), root)
    return sparse.csr_array(scales, shape=(is_new.size, entries.size)) @ blocks


def _correlation_root(form: NormalForm, params: Mapping[str, Any], size: int) -> Array:
    """Return the symmetric square root, which a singular matrix has too."""
    values, axes = np.linalg.eigh(params[form.corr] if form.corr else np.eye(size))
    return (axes * np.sqrt(values.clip(0))) @ axes.T


def with_spare_level(model: RegressionRows, names: Collection[str]) -> RegressionRows:
    """Return rows in which the unseen levels of some effects are one more, after the fitted."""

    def recoded(rows: EffectRows) -> EffectRows:
        levels, terms = rows.shape
        codes = np.where(rows.codes < 0, levels, rows.codes.astype(np.intp))
        return EffectRows((levels + 1, terms), codes, rows.covariates)

    effects = {
        parameter: {name: recoded(each) if name in names else each for name, each in own.items()}
        for parameter, own in model.effects.items()
    }
    return replace(model, effects=effects)


def values_with_new_effects(
    density: Density,
    model: RegressionRows,
    params: Mapping[str, Any],
    draws: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Return `model.values`, as (draws, rows) arrays where effects are drawn for each level."""
    arrays = random_arrays(density)
    without = replace(model, effects={name: {} for name in model.effects})
    values = without.values(params)
    for parameter, own in model.effects.items():
        if own:
            total = np.tile(without.linear(parameter, params), (draws, 1))
            for name, rows in own.items():
                form = arrays[name].normal
                assert form is not None
                _add_drawn(total, rows, density.layout.parameters[name], form, params, rng)
            values[parameter] = model.links[parameter].inverse(total)
    return values


def _add_drawn(
    total: Array,
    rows: EffectRows,
    p: Any,
    form: NormalForm,
    params: Mapping[str, Any],
    rng: np.random.Generator,
) -> None:
    """Add one group's new effects to the draws of a predictor. Fixed entries keep their values."""
    (n_seen, terms), codes = rows.shape, rows.codes.astype(np.intp)
    if rows.unseen_codes is not None:
        codes = np.where(codes < 0, n_seen + rows.unseen_codes, codes)
    levels, codes = np.unique(codes, return_inverse=True)
    root = params[str(form.scale)][:, None] * _correlation_root(form, params, terms)
    effects = rng.standard_normal((len(total), levels.size, terms)) @ root.T
    if p.fixed_entries is not None:
        seen = levels[levels < n_seen]
        is_fixed = p.fixed_entries[seen]
        if form.corr and (is_fixed.any(axis=1) > is_fixed.all(axis=1)).any():
            raise ProbadError(
                f"A level of {p.name} has some of its correlated effects fixed, so the others "
                "cannot be drawn. Fix all of that level's effects, or none."
            )
        np.copyto(effects[:, : seen.size], p.value[seen], where=is_fixed)
    for term, covariate in enumerate(rows.values.T):
        total += effects[:, codes, term] * covariate
