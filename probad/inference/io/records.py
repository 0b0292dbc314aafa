"""The fields that every saved result has, in the format of docs/dev/file-format.md.

Old files must always load. A change that an older reader would misread needs a new format version.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from types import NoneType
from typing import Any

import numpy as np

from probad._typing import Array
from probad.data.labels import AxisLabels, Labels
from probad.distributions import hurdle, mixture, truncated, zero_inflated
from probad.distributions._core.family import Family
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.distributions._core.vector_family import VectorFamily
from probad.inference.io.archive import Arrays, FilePath, is_vast_and_empty, write_archive
from probad.inference.optimum import needs_model
from probad.inference.problems import Problem
from probad.inference.search.hessian_free import MOST_DENSE
from probad.modeling.density import Density
from probad.modeling.layout import Layout
from probad.modeling.resolved import ResolvedParameter, Value
from probad.modeling.transforms.constraints import BY_NAME, Constraint, Correlation


@dataclass(frozen=True, eq=False)
class ModelMetadata:
    """The description of a model that is read from a saved file. It has no code and no data."""

    name: str
    layout: Layout
    family: Family | VectorFamily | None
    nobs: float | None
    n_omitted: int


ModelInfo = Density | ModelMetadata  # what a new result has of its model, and what a loaded one has


def require_density(model: ModelInfo, purpose: str) -> Density:
    """Return the model's `Density`, or raise if the result was loaded from a file."""
    if not isinstance(model, Density):
        raise needs_model(purpose)
    return model


def write_record(
    path: FilePath,
    kind: str,
    model: ModelInfo,
    layout: Layout,
    problems: Sequence[Problem],
    scalars: Mapping[str, Any],
    arrays: Mapping[str, Any],
) -> None:
    """Save a result, with the `scalars` and `arrays` of its kind. Arrays of None are omitted.

    `layout` is that of the parameters which the result reports.
    """
    parameters = layout.parameters.values()
    header = {
        "version": max(map(_version_needed, parameters), default=1),
        "kind": kind,
        "model": model.name,
        "family": encode_family(model.family),
        "nobs": model.nobs,
        "n_omitted": model.n_omitted,
        "parameters": [_encode_parameter(parameter) for parameter in parameters],
        "problems": [asdict(problem) for problem in problems],
        **{name: _for_json(value) for name, value in scalars.items()},
    }
    values = np.concatenate([np.zeros(0), *(parameter.value.ravel() for parameter in parameters)])
    present = {name: array for name, array in arrays.items() if array is not None}
    write_archive(path, header, {"values": values, **present})


class Record:
    """A saved file's contents. A bad field raises `KeyError`, `TypeError` or `ValueError`."""

    def __init__(self, header: Mapping[str, Any], arrays: Arrays) -> None:
        self.header, self.arrays = header, arrays
        encoded = header["parameters"]
        ends = np.cumsum([0, *(math.prod(_decode_shape(each)) for each in encoded)])
        values = np.split(self.array("values", int(ends[-1])), ends[1:])
        layout = Layout(list(map(_decode_parameter, encoded, values)))
        rows = typed(header, "nobs", int, float, NoneType), typed(header, "n_omitted", int)
        name, family = typed(header, "model", str), decode_family(header["family"])
        self.model = ModelMetadata(name, layout, family, *rows)
        self.problems = tuple(
            Problem(each["code"], tuple(each["parameters"]), each["message"])
            for each in header["problems"]
        )

    def estimates(self) -> tuple[Array, Array | None]:
        """Return theta and its covariance, which only a very large model may lack."""
        size = self.model.layout.start.size
        cov = self.array("cov", size, size) if "cov" in self.arrays or size <= MOST_DENSE else None
        return self.array("theta", size), cov

    def number(self, name: str) -> float:
        return float(typed(self.header, name, int, float, str))

    def number_or_none(self, name: str) -> float | None:
        return None if self.header[name] is None else self.number(name)

    def array(self, name: str, *shape: int | None) -> Array:
        """Return a float array of the given shape, in which None is an axis of any length."""
        array = self.arrays[name]
        pairs = zip(array.shape, shape, strict=False)
        if array.ndim != len(shape) or any(wanted not in (None, n) for n, wanted in pairs):
            raise ValueError(f"{name} has the wrong shape, {array.shape}")
        return array.astype(np.float64, casting="equiv", copy=False)


def typed(encoded: Mapping[str, Any], key: str, *types: type) -> Any:
    if type(value := encoded[key]) not in types:
        raise TypeError(f"{key} cannot be {value!r}")
    return value


def _for_json(value: Any) -> Any:
    """Encode NaN and the infinities, which JSON lacks, as the strings that `float` reads."""
    return str(float(value)) if isinstance(value, float) and not math.isfinite(value) else value


def _version_needed(parameter: ResolvedParameter) -> int:
    """Return the oldest version of the format whose readers would not misread a parameter."""
    has_labels = any(own and own.is_index for own in parameter.labels)
    by_entry = parameter.lower, parameter.upper, parameter.fixed_entries
    is_new = has_labels or isinstance(parameter.constraint, Correlation)
    return 2 if is_new or any(isinstance(each, np.ndarray) for each in by_entry) else 1


def _encode_parameter(parameter: ResolvedParameter) -> dict[str, Any]:
    fixed, constraint = parameter.fixed_entries, parameter.constraint
    return {
        "name": parameter.name,
        **encode_axes(parameter.value.shape, parameter.labels),
        "fixed": _by_entry(parameter.is_fixed if fixed is None else fixed),
        "lower": _by_entry(parameter.lower),
        "upper": _by_entry(parameter.upper),
        "constraint": constraint and constraint.name,
        **({"blocks": constraint.sizes} if isinstance(constraint, Correlation) else {}),
    }


def encode_axes(shape: tuple[int, ...], labels: Labels) -> dict[str, Any]:
    encoded = [own and {f.name: getattr(own, f.name) for f in fields(own)} for own in labels]
    return {"shape": shape, **({"labels": encoded} if encoded else {})}


def decode_axes(encoded: Mapping[str, Any]) -> tuple[tuple[int, ...], Labels]:
    shape, labels = _decode_shape(encoded), typed({"labels": [], **encoded}, "labels", list)
    if labels and len(labels) != len(shape):
        raise ValueError(f"{encoded['name']} has {len(shape)} axes, but labels for {len(labels)}")
    return shape, tuple(map(_decode_labels, labels, shape))


def _decode_shape(encoded: Mapping[str, Any]) -> tuple[int, ...]:
    if any(typed({"shape": n}, "shape", int) < 0 for n in encoded["shape"]):
        raise ValueError("a parameter has an axis of negative length")
    if is_vast_and_empty(encoded["shape"]):
        raise ValueError("a parameter has no entries but vast axes")
    return tuple(encoded["shape"])


def _by_entry(value: Any) -> Any:
    """Encode what holds for a whole parameter as it is, and an array as a flat list."""
    is_array = isinstance(value, np.ndarray)
    return list(map(_for_json, value.ravel().tolist())) if is_array else _for_json(value)


def _decode_bound(encoded: Any, shape: tuple[int, ...]) -> Value:
    is_list = isinstance(encoded, list)
    return np.reshape(list(map(float, encoded)), shape) if is_list else float(encoded)


def _decode_constraint(encoded: Mapping[str, Any]) -> Constraint | None:
    if (name := encoded["constraint"]) != Correlation.name:
        return name and BY_NAME[name]
    sizes = [typed({"a block": n}, "a block", int) for n in typed(encoded, "blocks", list)]
    if min(sizes) < 1 or encoded["shape"] != [sum(sizes)] * 2:
        raise ValueError(f"blocks of sizes {sizes} do not make the shape {encoded['shape']}")
    return Correlation(tuple(sizes))


def _decode_parameter(encoded: Mapping[str, Any], value: Array) -> ResolvedParameter:
    constraint, value = _decode_constraint(encoded), value.reshape(encoded["shape"])
    lower, upper = (_decode_bound(encoded[end], value.shape) for end in ("lower", "upper"))
    name, fixed = typed(encoded, "name", str), typed(encoded, "fixed", bool, list)
    entries = None
    if isinstance(fixed, list):
        entries = np.reshape([typed({"fixed": each}, "fixed", bool) for each in fixed], value.shape)
    _, labels = decode_axes(encoded)
    return ResolvedParameter(name, value, fixed is True, lower, upper, constraint, labels, entries)


def _decode_labels(encoded: Any, size: int) -> AxisLabels | None:
    if encoded is None:
        return None
    values = [
        typed({"a label": v}, "a label", str, int, float, bool)
        for v in typed(encoded, "values", list)
    ]
    if len(values) != size:
        raise ValueError(f"an axis of length {size} has {len(values)} labels")
    return AxisLabels(tuple(values), typed(encoded, "name", str), typed(encoded, "is_index", bool))


def encode_family(family: Any) -> Any:
    if family is None:
        return None
    make, arguments = family.__reduce__()
    if make is mixture:
        return {"mixture": [encode_family(each) for each in arguments]}
    if make is truncated:
        lower, upper = (None if end is None else _for_json(float(end)) for end in arguments[1:])
        return {"truncated": encode_family(arguments[0]), "lower": lower, "upper": upper}
    if make in (hurdle, zero_inflated):
        return {make.__name__: encode_family(arguments[0])}
    return family.name


def decode_family(encoded: Any) -> Any:
    if encoded is None or isinstance(encoded, str):
        return encoded and (find_vector_family(encoded) or find_family(encoded))
    if "mixture" in encoded:
        return mixture(*map(decode_family, encoded["mixture"]))
    for make in (hurdle, zero_inflated):
        if make.__name__ in encoded:
            return make(decode_family(encoded[make.__name__]))
    ends = (encoded[end] and float(encoded[end]) for end in ("lower", "upper"))
    return truncated(decode_family(encoded["truncated"]), *ends)
