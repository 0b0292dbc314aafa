"""The generator of random expressions, which fills in the {fields} of templates recursively.

A field that ends in a digit is drawn once, so that a guard and what it guards can match.
"""

import re
from dataclasses import dataclass, field
from random import Random

LENGTH = 4  # of every array variable

# By feature, and then by kind: f float, c condition, i integer, j index, A array, Z complex
# array, z complex number, V view of four elements, M 2 × 2 matrix, S positive definite matrix.
_TEMPLATES = {
    "always": {
        "f": [
            *["({f} + {f})", "({f} - {f})", "({f} * {f})", "({t} * {f})"] * 3,
            *["math.sin({f})", "math.cos({f})", "math.tanh({f})", "math.atan({f})"],
            *["({f} / (1.5 + {f} ** 2))", "(-{f})", "({f} ** 2)", "({f} if {c} else {f})"],
        ],
        "c": ["{f} > {t}", "{t} < {r}", "{t} >= {t}", "{t} > 0.0", "{i} < {d}", "{i} == {d}"],
        "i": ["(({n} + {d}) % 5)", "({n} // 2)", "({n} * {n} % 4)"],
        "j": ["{n} % 4", "({n} + {d}) % 4", "{d}", "-1"],
    },
    "functions": {
        "f": [
            *["math.exp(-{f} ** 2)", "math.log(0.5 + {f} ** 2)", "math.sqrt(1.0 + {f} ** 2)"],
            *["math.erf({f})", "math.lgamma(1.0 + {t} ** 2)", "math.log1p({f} ** 2)"],
            *["math.expm1(0.3 * {t})", "math.hypot({f}, 0.7)", "((0.5 + {t} ** 2) ** {t})"],
            *["({t} ** 3)", "({t} ** ({n} % 3))"],
        ],
    },
    "logic": {
        "c": ["({c} and {c})", "({c} or {c})", "(not {c})", "{r} < {t} < {t}", "{n} in (0, 3)"],
        "f": ["({f} * ({c}))", "({f} * {i})", "float({i})"],
        "i": ["({n} if {c} else {d})", "int({c})"],
    },
    "equality": {
        "c": ["{t} == {e}", "{t} != {e}", "{t} == {t}", "{t} * {t} == {e}", "{t} <= {e}"],
        "f": ["({t0} * {f} if {t0} == {e} else {f})", "({f} if {t0} else {t0} * {t})"],
    },
    "kinks": {
        "f": [
            *["abs({f})", "max({f}, {f})", "min({f}, {f})", "max({t}, {r})", "min({t}, {t}, {r})"],
            *["math.fabs({f})", "({f} % 0.75)", "({t} % (1.0 + {t} ** 2))"],
            *["({t0} - math.floor({t0}))", "math.copysign({t}, {t})"],
        ],
        "i": ["(int(3.0 * {t}) % 5)", "(math.floor({t}) % 4)"],
    },
    "guards": {
        "f": [
            "(math.sqrt({f0}) if {f0} > 0.0 else {f})",
            "(math.log({t0}) * {f} if {t0} > 0.0 else {r})",
            "({t0} ** 1.7 if {t0} > 0.0 else 0.0)",
            "({t0} ** {t} if {t0} > 0.0 else {t})",
            "({f} / {t0} if {t0} != 0.0 else {f})",
            "({f} / {n0} if {n0} else {t})",
            "(math.asin({t0}) if -1.0 < {t0} < 1.0 else {t})",
            "({t} if {t0} > 0.0 else math.exp(900.0 * {t0}) * {t})",
        ],
    },
    "tuples": {
        "f": ["({f}, {t}, {t}, {r})[{j}]", "({t}, {t})[{n} % 2]", "(0.5, -1.0, 2.0, 0.25)[{j}]"],
    },
    "hazards": {  # these trap if they are evaluated without their guards
        "c": [
            "({n0} < 2 and codes[{n0} // 2 * 2**56 + {n0}] == {d})",
            "({n0} > 1 or y[{n0} // 2 * 2**56] > {t})",
            "({n0} != 0 and {n} % {n0} == 1)",
        ],
        "f": ["(y[{n0} // 3 * 2**56 + {n0}] * {t} if {n0} < 3 else {f})"],
        "i": ["(codes[{n0} // 2 * 2**56] if {n0} < 2 else {d})"],
    },
    "gathers": {
        "f": [*["{a}[{j}]"] * 4, "{a}[codes[{j}]]", "np.dot({a}, {a})", "{a}[{n} % 4 :].sum()"],
        "c": ["{a}[{j}] > {t}"],
    },
    "elements": {
        "f": ["{a}[{j}]"] * 6 + ["{a}[codes[{j}]]"],
        "c": ["{a}[{j}] > {t}", "codes[{j}] == {d}"],
        "i": ["codes[{j}]"],
        "A": ["{a}.copy()", "{a}[::-1]", "np.array([{f}, {t}, {r}, {t}])", "np.zeros(4)"],
    },
    "reductions": {
        "f": [
            *["np.sum({a})", "{a}[{n} % 4 :].sum()", "np.mean({a})", "np.prod({a})"],
            *["np.max({a})", "np.min({a})", "np.dot({a}.copy(), {a}.copy())"],
        ],
        "A": ["np.cumsum({a})", "np.full(4, {f})", "np.concatenate(({a}[2:], {a}[:2]))"],
    },
    "broadcasting": {
        "f": ["np.sum({a} * {a})", "{a}[{a} > {t}].sum()"],
        "A": [
            *["({a} * {t})", "({a} + {t} * {a})", "np.sin({a} * {a})", "({a} * codes)"],
            *["{a}[codes]", "np.maximum({a}, {t})", "np.abs({a})", "np.where({a} > {t}, {a}, {t})"],
            "np.where({a0} > 0.0, np.sqrt({a0}), {a})",
            "np.where({a0} != 0.0, {t} / {a0}, {r})",
        ],
    },
    "complex": {
        "f": [
            *["{z}.real", "{z}.imag", "abs({z} + 0.3j)", "np.sum({Z}).real", "np.sum({Z}.imag)"],
            "np.sum(np.abs({Z} + 0.3j))",
        ],
        "c": ["{z}.real > {t}"],
        "A": ["{Z}.real.copy()", "({Z}.imag * {t})", "np.abs({Z} + 0.3j)"],
        "z": [
            *["{g}[{j}]", "complex({t}, {t})", "({t} + 1j * {f})", "({z} * {z})", "np.exp({z})"],
            *["({z} / ({z} + 2.5j))", "np.sqrt({z} + 0.3j)", "{z}.conjugate()", "np.prod({g})"],
            "({z} if {c} else {z})",
        ],
        "Z": [
            *["({a} + 1j * {a})", "({Z} * {Z})", "({Z} * {t})", "({Z} - {z})", "({Z} + {a})"],
            *["({Z} / ({Z} + 2.5j))", "np.exp(0.3 * {Z})", "np.sqrt({Z} + 0.3j)", "np.conj({Z})"],
            *["np.log({Z} + 0.3j)", "np.sin({Z})", "({Z} ** 2)", "(({Z} + 0.3j) ** 1.5)"],
            *["{g}[::-1].copy()", "{g}[codes]", "np.cumsum({Z})", "np.where({a} > {t}, {Z}, {Z})"],
            "np.array([{z}, {z}, 0.5j, {z}])",
        ],
    },
    "views": {
        "f": ["{V}[{j}]", "{M}[{n} % 2, 1]", "{M}[:, {n} % 2].sum()", "np.sum({V} * {V})"],
        "A": ["{V}.copy()", "{M}.flatten()"],
        "V": [
            *["{V}[::-1]", "{M}.ravel()", "np.ravel({M})", "{M}.reshape(4)", "{M}.reshape(-1)"],
            *["board[{n} % 4]", "board[:, {n} % 4]", "board.T[{d}]", "board.ravel()[::5]"],
            *["board.reshape(2, 8)[{n} % 2, 1::2]", "board[1:2].ravel()", "{V}[:, None][:, 0]"],
            *["board.reshape(2, 2, 4).transpose(2, 0, 1)[:, 1, {n} % 2]", "board.T.ravel()[4:8]"],
        ],
        "M": [
            *["{V}.reshape(2, 2)", "{V}.reshape((2, -1))", "{M}.T", "np.transpose({M})"],
            *["{M}[::-1]", "{M}[:, ::-1]", "board[1:3, ::2]", "board[2:, 2:]"],
            *["np.swapaxes({M}, 0, 1)", "board.reshape(4, 2, 2)[{n} % 4]"],
        ],
    },
    "stencils": {
        "f": ["{h}[{n}]", "{h}[{d} + {d}]", "{h}[size - 1 - {d}]", "sheet[{d}, {n} % 2]"],
        "c": ["{h}[{d} + {n} % 4] > {t}"],
    },
    "rules": {
        "f": [
            *["bump({f}, {t})", "mixed({a}, {t})[{j}]", "({t} * pb.stop_gradient({f}))"] * 2,
            *["pb.root(cubic, -50.0, 50.0, (math.sin({f}), {t}))"] * 2,
            "pb.quad(ripples, math.sin({t}), math.cos({t}), ({a}, math.tanh({f})))",
        ],
        "A": [
            *["mixed({a}, {f})", "mixed(mixed({a}, {t}), {t})", "({a} * pb.stop_gradient({a}))"]
            * 2,
            "pb.odeint(flow, np.sin({a}), [0.3 * math.sin({t})], (math.cos({f}),), rtol=1e-13, "
            "atol=1e-14)[0]",
        ],
    },
    "algebra": {
        "f": [
            *["np.linalg.det({M})", "np.linalg.det({S})", "np.linalg.slogdet({S})[1]"],
            *["np.linalg.slogdet({M})[1]", "np.trace({M} @ {M})", "np.linalg.norm({a} + 0.1)"],
            *["np.linalg.cholesky({S})[2, {n} % 3]", "np.linalg.solve({S}, {a}[1:])[{n} % 3]"],
            *["np.linalg.solve({M}, {a}[:2])[{n} % 2]", "({a}[:3] @ np.linalg.inv({S}) @ {a}[1:])"],
            "np.linalg.solve(np.outer({a}, {a}) + np.diag({a} + 0.1), {a})[{j}]",
        ],
        "A": ["{M}.flatten()", "(np.outer({a}, {a}) @ {a})"],
        "M": [
            *["({M} @ {M})", "{M}.T", "np.linalg.inv({M})", "np.linalg.solve({M}, {M})"],
            *["np.outer({a}[:2], {a}[2:])", "({M} + {t} * np.eye(2))", "{S}[1:, :2]"],
            "np.linalg.cholesky({S})[1:, 1:]",
        ],
        "S": [
            *["(np.outer({a0}[:3], {a0}[:3]) + np.eye(3))", "({S0} @ {S0}.T * 0.3)"],
            *["np.linalg.inv({S})", "({S} + np.diag({a}[1:] ** 2))"],
        ],
    },
}
# What a kind is at the greatest depth.
_LEAVES = {
    "z": "{g}[{j}]",
    "Z": "{g}",
    "V": "{w}",
    "M": "{a}.copy().reshape(2, 2)",
    "S": "spread",
}
_FIELD = re.compile(r"\{(\w+?)(\d?)\}")


@dataclass
class Scope:
    """The features and variables that are available at one place in a program."""

    random: Random
    features: frozenset[str]
    floats: list[str]
    integers: list[str]
    arrays: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)  # templates that give a float from a helper

    def fill(self, template, depth=2):
        drawn = {}

        def draw(match):
            if not match[2] or match[0] not in drawn:
                drawn[match[0]] = self._draw(match[1], depth)
            return drawn[match[0]]

        return _FIELD.sub(draw, template)

    def _draw(self, kind, depth):
        random = self.random
        if kind in "fi" and (depth <= 0 or random.random() < (0.15 if kind == "f" else 0.6)):
            kind = "n" if kind == "i" else random.choice("tttttr")
        if kind in _LEAVES and (depth < 0 or random.random() < 0.3):
            is_view = kind == "M" and "views" in self.features
            return self.fill("{w}.reshape(2, 2)" if is_view else _LEAVES[kind], 0)
        match kind:
            case "h":  # an array whose length of 8 is not known at compile time
                return random.choice(["line", "line", "spare_line"])
            case "g":  # a complex array
                return random.choice(["wave", "echo"])
            case "t":
                return random.choice(self.floats)
            case "n":
                return random.choice(self.integers)
            case "a":
                return random.choice(self.arrays)
            case "s":  # a float to assign to
                return random.choice("st")
            case "w":  # an array to assign to
                return random.choice("uv")
            case "d":
                return str(random.randrange(LENGTH))
            case "r":
                return f"({random.uniform(-1.5, 1.5):.2f})"
            case "e":
                return random.choice(["0.0", "1.0", "0.5", "-1.0"])
        features = ["always"] if kind == "c" and depth < 0 else ["always", *sorted(self.features)]
        groups = [
            templates for name in features if (templates := _TEMPLATES.get(name, {}).get(kind))
        ]
        if kind == "f":
            groups += [groups[0], self.calls] if self.calls else [groups[0]]
        return self.fill(random.choice(random.choice(groups)), depth - 1)
