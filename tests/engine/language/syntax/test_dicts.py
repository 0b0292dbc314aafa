"""Dicts with constant keys."""

import numpy as np
import pytest

import probad as pb
from tests.engine.language.differences import assert_gradient, assert_hessian

X = np.array([0.31, -0.22, 0.57])
SETTINGS = {"a": 2.0, "n": 3, "weights": np.array([1.0, 2, 3]), "inner": {"kind": "wide"}}
LINKS = {"log": np.exp, "identity": float}
NAMES = ["a", "b"]


def square(p):
    return p["a"] * p["b"] ** 2


def product(z, a, b=1.0):
    return z * a * b * b


def reads(x):
    p = {"a": x[0], "b": x[1]}
    total = product(x[2], **p) + square({**p, "b": x[0]}) + square(dict(zip(NAMES, x)))  # noqa: B905
    total += p.get("a") * p.get("z", 3.0) + {0: x[0], 1: x[2]}[int(x[0] > 0)] + ("a" in p) * len(p)
    if SETTINGS["inner"]["kind"] == "wide":
        total *= SETTINGS["a"] * SETTINGS["weights"][1] * x[SETTINGS["n"] - 1]
    return total * LINKS["log"](x[0])


def writes(x):
    p = dict(a=x[0], b=1)  # noqa: C408
    up, down = p.copy(), dict(p, b=x[2])
    up["values"] = x * x
    for z in x:
        if z > 0:
            up["a"] *= z
        down.update(b=down["b"] * z + up["a"])
        up["values"][0] += down["b"]
    return square(p) + square(up) * square(down) + up["values"].sum()


def iterates(x):
    p, total = {"a": x[0], "b": 2}, 0.0
    for name, value in p.items():
        total += value * p[name]
    for name in p:
        total *= p[name]
        p[name] += total
    return total + sum(p.values()) ** 2


def test_gradient():
    assert_gradient(writes, X)


@pytest.mark.slow
@pytest.mark.parametrize("function", [reads, writes, iterates])
def test_hessians(function):
    assert_gradient(function, X)
    assert_hessian(function, X)


def test_a_change_to_a_global_dict_is_noticed():
    settings = {"inner": {"rate": 2.0}}
    slope = pb.grad(lambda a: a * settings["inner"]["rate"])
    assert slope(1.0) == 2
    settings["inner"]["rate"] = 5.0
    assert slope(1.0) == 5


def test_a_dict_as_an_argument_that_is_not_differentiated(monkeypatch):
    monkeypatch.setenv("PROBAD_SELF_CHECK", "1")
    slope = pb.grad(lambda a, data: a * a * data["y"].sum() * data["scale"])
    assert slope(1.5, {"y": [1.0, 2.0], "scale": 2, "name": "first"}) == 18
    assert slope(1.5, {"y": [1.0, 3.0], "scale": 3, "name": "first"}) == 36
    with pytest.raises(TypeError, match="dict"):
        slope({"a": 1.0}, {})


def through_another_name(x):
    p = {"a": x[0]}
    q = p
    q["a"] = x[1]  # at fault
    return p["a"]


def through_a_holder(x):
    outer = {"inner": {"a": x[0]}}
    inner = outer.copy()["inner"]
    inner["a"] = x[1]  # at fault
    return outer["inner"]["a"]


def through_a_list(x):
    p, kept = {"a": x[0]}, []
    kept.append(p)
    p["a"] = x[1]  # at fault
    return kept[0]["a"]


def set_rate(p, rate):
    p["a"] = rate  # at fault


def in_a_helper(x):
    p = {"a": x[0]}
    set_rate(p, x[1])
    return p["a"]


def to_a_global(x):
    SETTINGS["a"] = x[0]  # at fault
    return x[0]


@pytest.mark.parametrize(
    "function", [through_another_name, through_a_holder, through_a_list, in_a_helper, to_a_global]
)
def test_a_write_that_others_would_see_is_refused(function):
    with pytest.raises(pb.CompileError, match=r"a change to .*\n.*\n.*# at fault\nChange a copy"):
        pb.grad(function)(X)
