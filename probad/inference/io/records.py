"""What every saved result holds, in the format of docs/results.md.

Files are read for ever. A change that an older reader would misread needs a new format version.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from types import NoneType
from typing import Any

import numpy as np

from probad._typing import Array
from probad.distributions import mixture, truncated
from probad.distributions._core.lookup import find_family, find_vector_family
from probad.inference.io.archive import Arrays, FilePath, write_archive
from probad.inference.io.metadata import ModelInfo, ModelMetadata
from probad.inference.problems import Problem
from probad.modeling.layout import Layout, ResolvedParameter
from probad.modeling.transforms.constraints import BY_NAME


def write_record(
    path: FilePath,
    kind: str,
    source: ModelInfo,
    problems: Sequence[Problem],
    facts: Mapping[str, float | bool | None],
    arrays: Mapping[str, Any],
) -> None:
    """`facts` and `arrays` are the kind's own. An array that is None is left out."""
    parameters = source.layout.parameters.values()
    header = {
        "kind": kind,
        "model": source.name,
        "family": _describe_family(source.family),
        "nobs": source.nobs,
        "n_omitted": source.n_omitted,
        "parameters": [_describe_parameter(parameter) for parameter in parameters],
        "problems": [asdict(problem) for problem in problems],
        **{name: _for_json(value) for name, value in facts.items()},
    }
    values = np.concatenate([np.zeros(0), *(parameter.value.ravel() for parameter in parameters)])
    present = {name: array for name, array in arrays.items() if array is not None}
    write_archive(path, header, {"values": values, **present})


class Record:
    """A file's contents. What is missing or malformed raises a built-in error."""

    def __init__(self, header: Mapping[str, Any], arrays: Arrays) -> None:
        self.header, self.arrays = header, arrays
        described = header["parameters"]
        ends = np.cumsum([0, *(math.prod(each["shape"]) for each in described)])
        values = np.split(self.array("values", int(ends[-1])), ends[1:])
        layout = Layout(list(map(_parameter, described, values)))
        rows = typed(header, "nobs", int, float, NoneType), typed(header, "n_omitted", int)
        self.model = ModelMetadata(
            typed(header, "model", str), layout, _family(header["family"]), *rows
        )
        self.problems = tuple(
            Problem(each["code"], tuple(each["parameters"]), each["message"])
            for each in header["problems"]
        )

    def number(self, name: str) -> float:
        return float(typed(self.header, name, int, float, str))

    def number_or_none(self, name: str) -> float | None:
        return None if self.header[name] is None else self.number(name)

    def array(self, name: str, *shape: int | None) -> Array:
        """None stands for an axis of any length."""
        array = self.arrays[name]
        pairs = zip(array.shape, shape, strict=False)
        if array.ndim != len(shape) or any(wanted not in (None, n) for n, wanted in pairs):
            raise ValueError(f"{name} has the wrong shape, {array.shape}")
        return array.astype(np.float64, casting="equiv", copy=False)


def typed(described: Mapping[str, Any], key: str, *types: type) -> Any:
    if type(value := described[key]) not in types:
        raise TypeError(f"{key} cannot be {value!r}")
    return value


def _for_json(value: float | bool | None) -> Any:
    """JSON has no NaN or infinity, so those are the strings that `float` reads."""
    return str(float(value)) if isinstance(value, float) and not math.isfinite(value) else value


def _describe_parameter(parameter: ResolvedParameter) -> dict[str, Any]:
    return {
        "name": parameter.name,
        "shape": parameter.value.shape,
        "fixed": parameter.is_fixed,
        "lower": _for_json(parameter.lower),
        "upper": _for_json(parameter.upper),
        "constraint": parameter.constraint and parameter.constraint.name,
    }


def _parameter(described: Mapping[str, Any], value: Array) -> ResolvedParameter:
    limits = float(described["lower"]), float(described["upper"])
    constraint = described["constraint"] and BY_NAME[described["constraint"]]
    value = value.reshape(described["shape"])
    return ResolvedParameter(
        typed(described, "name", str), value, typed(described, "fixed", bool), *limits, constraint
    )


def _describe_family(family: Any) -> Any:
    if family is None:
        return None
    make, arguments = family.__reduce__()
    if make is mixture:
        return {"mixture": [_describe_family(each) for each in arguments]}
    if make is truncated:
        lower, upper = (None if end is None else _for_json(float(end)) for end in arguments[1:])
        return {"truncated": _describe_family(arguments[0]), "lower": lower, "upper": upper}
    return family.name


def _family(described: Any) -> Any:
    if described is None or isinstance(described, str):
        return described and (find_vector_family(described) or find_family(described))
    if "mixture" in described:
        return mixture(*map(_family, described["mixture"]))
    ends = (described[end] and float(described[end]) for end in ("lower", "upper"))
    return truncated(_family(described["truncated"]), *ends)
