"""The generator of random programs, as Python source.

Each takes its parameters and then the data `x, k, y, codes`: a float, an integer from 0 to 4, an
array of floats and an array of indices. Each uses only a few features (swarm testing), which keeps
it quick to compile and makes those features interact often.
"""

import ast
import textwrap
from dataclasses import replace

from tests.hunt.expressions import Scope

_SCALAR_FEATURES = "functions logic equality kinks guards tuples chains returns raises helpers"
_LOOP_FEATURES = "loops whiles lists"
_ARRAY_FEATURES = "aliases slices matrices reductions broadcasting"

# BLOCK is more statements, LOOP the same inside a loop, and INDEX a fresh name.
_TEMPLATES = {
    "always": [
        *["{s} = {f}", "{s} += {f}", "total += {f}", "total = 0.5 * total + {t} * {t}"],
        *["{s} *= math.cos({f})", "{s} = {t}", "s, t = t, {f}", "m = {i}"],
        *["if {c}:\n BLOCK", "if {c}:\n BLOCK\nelse:\n BLOCK"] * 2,
    ],
    "chains": [
        "if {n0} == 0 or {n0} == 3:\n BLOCK\nelif {n0} == 1:\n BLOCK\nelif {n0} == 2:\n BLOCK",
        "if {n0} == 1:\n {s0} = {t}\nelif {n0} == 2:\n {s0} = {f}\nelif {n0} == 4:\n {s0} = {t}\n"
        "else:\n BLOCK",
        "if {c}:\n BLOCK\nelif {c}:\n BLOCK\nelse:\n BLOCK",
        "if {t0} < -0.5:\n {s} = {f}\nelif {t0} < 0.5:\n BLOCK\nelif {t0} < 1.0:\n {s} = {r}",
    ],
    "guards": [
        "spare = math.sqrt({t0}) * {t}\nif {t0} > 0.0:\n total += spare",
        "spare = {t} / {t0}\n{s} = spare if {t0} != 0.0 else {t}",
        "spare = {t} * math.log({t0})\n{s} = ({r}, spare)[int({t0} > 0.0)]",
        "spare = math.inf if {c} else {t}\nif spare < math.inf:\n total += spare * {t}",
    ],
    "tuples": ["for INDEXth in ({t}, {f}, {r}):\n total += math.sin(INDEXth * {t})"],
    "returns": ["if {c}:\n return RESULT"],
    "raises": ["if {t} > 1.4 and {c}:\n raise ValueError('too large')"],
    "loops": [
        *["for INDEX in range({i}):\n LOOP", "for INDEX in range(3):\n LOOP"] * 2,
        "for INDEX in range(int(2.0 * abs({t})) % 5):\n LOOP",
        "for INDEX in range(4, {n}, -1):\n LOOP",
        "for INDEX in range({n} + 2):\n LOOP\n {s0} = math.sin({s0} * {t})",
        "for INDEX in range({n} % 3, 7, 2):\n LOOP\nelse:\n {s} = {f}",
    ],
    "whiles": [
        "INDEX = 0\nwhile INDEX < 4 and {c}:\n INDEX += 1\n LOOP",
        "INDEX = 0\nwhile True:\n INDEX += 1\n if INDEX > {d} + {n} % 3:\n  break\n LOOP\n"
        " if INDEX > 5:\n  break",
        "INDEX, m = 0, 4\nwhile INDEX < m:\n INDEX += 1\n total += {f}\n m = {i} if {c} else m",
        "while {s0} * {s0} > 0.1:\n {s0} = 0.6 * math.sin({s0})\n total += {s0} * {t}",
    ],
    "lists": [
        "items.append({f})",
        "items[{n} % len(items)] = {f}",
        "{s} = items[{n} % len(items)]",
        "if len(items) > 1:\n {s} = items.pop()",
    ],
    "gathers": [
        *["{s} = {a}[{j}] * {f}", "total += {a}[{j}]", "if {c}:\n {s} += {a}[{n}]"],
        "for INDEXth in {a}:\n total += INDEXth * {t}",
    ],
    "elements": [
        *["{w}[{j}] = {f}", "{w}[{j}] += {f}", "{w}[{j}] *= {t}", "{w} = {A}"] * 2,
        "{w0}[{j0}], {w0}[{j1}] = {w0}[{j1}], {w0}[{j0}]",
        "for INDEX in range(4):\n {w}[INDEX] = math.sin({a}[INDEX - 1]) * {t}\n LOOP",
        "for INDEXth in {a}:\n total += INDEXth * {t}",
        "for INDEX in codes:\n LOOP",
        "counts[{j}] += 1\n{s} += {t} * counts[{j}]",
        "if {c}:\n total += {a}[{n}]",  # sometimes out of range
    ],
    "aliases": [
        *["{w} = {a}", "u, v = v, u", "{w} = {a} if {c} else {a}", "if {c}:\n {w} = {A}"],
        "for INDEX in range({n}):\n {w0} = stepped({w0}, {t})\n LOOP",
        "{w} = larger({a}, {a}, {t})",
        "nudge({w}, {j}, {t})",
    ],
    "slices": [
        *["{w}[1:] = {a}[:-1]", "{w}[:] = {t}", "{w}[{n} % 4 :] = {r}", "{w}[::2] = {a}[1::2]"],
        "window = {w}[1:3]\nwindow[{n} % 2] = {f}",
        "for INDEXth, other in zip({a}[1:], {a}):\n total += INDEXth * other",
    ],
    "matrices": [
        *["grid[{n} % 2, {j}] = {f}", "{s} += grid[{n} % 2, {j}]", "{w} = grid[{n} % 2]"],
        *["grid[{n} % 2] = {a}", "{s} = grid.T[{j}, {n} % 2] * {t}"],
    ],
    "broadcasting": ["{w} = {A}", "{w} *= {t}", "{w} += {t} * {a}", "{w0}[{w0} > {t}] = {t}"],
    "complex": [
        *["{g} = {Z}", "{g}[{j}] = {z}", "{g}[{j}] *= {z}", "{g} += {Z}", "{g}[1:] = {Z}[:-1]"],
        *["{g}.real[{j}] = {f}", "wave, echo = echo, wave", "{g}[{j}] = {f}"],
        "for INDEXth in {g}:\n total += (INDEXth * {z}).imag",
        "for INDEX in range({n}):\n {g} = {Z}\n LOOP",
    ],
    "views": [
        *["{V}[{j}] = {f}", "{V}[{j}] += {f}", "{M}[{n} % 2, 0] *= {t}", "{V}[1:] = {V}[:-1]"],
        *["{M}[:] = {M}", "{M}[{n} % 2] = {V}[2:]", "{V}[::2] *= {t}", "{w} = {V}"],
        "for INDEXth in {M}:\n INDEXth[0] += INDEXth[1] * {t}",
    ],
    "stencils": [
        *[
            "for INDEX in range(size - 3):\n {h}[INDEX + {d}] = {h}[INDEX + {d}] * {t}",
            "for INDEX in range(size - 1, 2, -1):\n {h}[INDEX - {d}] = {h}[INDEX - {d}] * {t}",
            "for INDEX in range({n} + 1):\n {h}[INDEX % 5 + {d}] *= {h}[INDEX % 5 + {d}]\n LOOP",
        ]
        * 2,
        "for INDEX in range(3, size):\n {h}[INDEX] = math.sin({h}[INDEX - {d}] * {h}[INDEX - {d}])",
        "for INDEX in range(size - 3):\n {h}[INDEX + {d}] = {r}\n total += {h}[INDEX + {d}] * {t}",
        "for INDEX in range(0, size - 3, 2):\n {s} *= {h}[INDEX + {d}]\n {h}[INDEX + {d}] = 0.0",
        "for INDEX in range(size // 2 - 1):\n sheet[INDEX] = sheet[INDEX + 1] * {t}",
        "for INDEX in range(size // 2 - 1):\n {s} *= sheet[INDEX + 1, 0]\n sheet[INDEX] = 0.0",
        "for INDEX in range({n} + 1):\n LOOP\n line, spare_line = spare_line, line",
        "for INDEX in range(size - 5):\n LOOP",
        "line, spare_line = (line, spare_line) if {c} else (spare_line, line)",
        *["{h0}[{d0} + 1] = 0.0\n{h0}[{d0} + 2] = 0.0", "{h}[{d} + {d}] = {f}", "{h}[2:5] = 0.0"],
        *[
            "{h} = {h} * {t}",
            "{h}[1:] *= {h}[:-1].copy()",
            "sheet[{d}] = 0.0",
            "{h}[:] = {h}[::-1]",
        ],
    ],
    "rules": ["{w} = {A}", "for INDEX in range({n}):\n {w} = {A}\n LOOP"],
    "algebra": [
        *["spread = {S}.copy()", "spread[{n0} % 3, {n0} % 3] += {t} ** 2", "{w} = {A}"],
        "for INDEX in range({n}):\n spread = {S}.copy()\n LOOP",
    ],
    "language": [
        *["rows.append({A})", "rows.append({w})", "{w} = rows[{n} % len(rows)]"],
        *["rows[{n} % len(rows)] = {w}", "rows[{n} % len(rows)][{j}] *= {t}"],
        *["if len(rows) > 1:\n {w} = rows.pop()", "{w} = sum(rows) * 0.3"],
        "for INDEX in range({n} + 1):\n rows.append(np.sin(rows[-1]) * {t})\n LOOP",
        "for INDEXth in rows:\n total += INDEXth[{j}] * {t}",
        "rows = [row * {t} for row in rows if row[0] > {r}] + [{w}]",
        "{s} = twice(lambda z: math.sin(z * {t}) + {a}[{j}], {f})",
        "for INDEX in range({n}):\n {s} = twice(captures, {t})\n LOOP",
        *["{s} = captures({f})", "{s} = folded({t}, {n} % 4)"],
        "{s} = sum(math.sin(z * {t}) for z in {a} if z > {r})",
        "if any(z > {t} + 0.1 for z in {a}):\n BLOCK",
        *["table['rate'] = {f}", "table['level'] *= {t}", "{s} = weighted({t}, **table)"],
    ],
}
_JUMPS = ["if {c}:\n break", "if {c}:\n continue", "if {c}:\n {s} = {f}\n break"]

_ARRAY_HELPERS = """
def stepped(old, rate):
    new = np.empty(4)
    for i in range(4):
        new[i] = old[i] + 0.3 * math.sin(rate * old[i - 1])
    return new

def larger(first, second, bias):
    return first if first[0] + bias > second[1] else second

def nudge(array, index, amount):
    array[index] += amount * array[0]
"""
_RULE_HELPERS = """
@pb.custom_jvp
def bump(p, r):
    return math.exp(math.sin(p * r))

@bump.defjvp
def bump_rule(primals, tangents):
    p, r = primals
    return bump(p, r), bump(p, r) * math.cos(p * r) * (tangents[0] * r + p * tangents[1])

@pb.custom_jvp
def mixed(array, weight):
    return np.sin(array * weight + array[::-1])

@mixed.defjvp
def mixed_rule(primals, tangents):
    (array, weight), (d_array, d_weight) = primals, tangents
    change = d_array * weight + array * d_weight + d_array[::-1]
    return mixed(array, weight), np.cos(array * weight + array[::-1]) * change

def cubic(z, p, r):
    return z * z * z + (1.0 + r * r) * z - p

def ripples(z, array, p):
    return math.cos(p * z + array[1]) * array[2]

def flow(time, state, p):
    return np.sin(state[::-1] * p + time)
"""
_LANGUAGE_HELPERS = """
def twice(function, z):
    return function(0.5 * function(z))

def folded(z, depth):
    return math.sin(z * folded(0.5 + z, depth - 1)) if depth > 0 else z

def weighted(z, rate, level):
    return math.sin(z * rate) * level
"""
# Each of these is slow to compile, so they are set up only where they are used.
_SET_UP = {
    "items": ("items = [{t}, {r}]", "for item in items:\n total += item * b"),
    "rows": ("rows = [u, y * {t}]", "total += np.concatenate(rows)[-2] * rows[0][1]"),
    "captures": ("def captures(z):\n return math.cos(z * s) * t + u[1]", ""),
    "table": ("table = dict(rate={t}, level={r})", "total += table['rate'] * table['level']"),
    "counts": ("counts = codes.copy()", ""),
    "grid": ("grid = np.zeros((2, 4))", "total += grid[0, 1] * grid[1, 2] + grid[1, 0]"),
    "board": ("board = np.outer(y + a, u + c)", "total += np.sum(board[1:] * board.T[:-1])"),
    "spread": (
        "spread = np.outer(u[:3], u[:3]) + np.eye(3)",
        "total += spread[0, 1] * spread[2, 2]",
    ),
    "size": ("size = len(y) + len(codes)", ""),
    "line": (
        "line = np.concatenate((y, y)) * a + b\nspare_line = line * c",
        "total += np.sum(line * spare_line[::-1])",
    ),
    "sheet": ("sheet = np.outer(y + c, y[:2] * a)", "total += np.sum(sheet * sheet[::-1])"),
    "wave": ("wave = u + 1j * y", "total += (wave[0] * wave[2] + wave[1] * wave[3]).imag"),
    "echo": ("echo = y * complex(b, c)", "total += (echo[0] * echo[1] - echo[2] * echo[3]).real"),
}
# A log-density whose maximum is near the data, and is moved by the random function.
_LOG_DENSITY = """
def program(PARAMETERS, x, k, y, codes):
 distance = DISTANCE
 return 0.05 * math.sin(ripple(PARAMETERS, x, k, y, codes)) - distance
"""


def generate(
    random, *, takes_vector, returns_array=False, straight_line=False, hazards=False, topic=None
):
    """Return a random program. A `straight_line` one allocates nothing, and can be vectorised.

    A `topic` is a feature of arrays that the program must have. It is slow to compile, so such a
    program is shorter and has few other features.
    """
    features = set(random.sample(_SCALAR_FEATURES.split(), random.randint(1, 4)))
    if straight_line and takes_vector:
        features.add("gathers")
    elif straight_line:
        features.discard("raises")
    else:
        features |= set(random.sample(_LOOP_FEATURES.split(), random.choice([0, 1, 1, 2, 2])))
        if random.random() < (0.8 if takes_vector else 0.5):
            features |= {"elements", *random.sample(_ARRAY_FEATURES.split(), random.randint(0, 2))}
    if topic:
        features = {"elements", topic, *random.sample(sorted(features), min(len(features), 2))}
    if hazards:
        features.add("hazards")
    scope = Scope(random, frozenset(features), [*"abcstx", *"st"], ["k", "m"])
    helpers = _ARRAY_HELPERS if "aliases" in features else ""
    helpers += _RULE_HELPERS if "rules" in features else ""
    helpers += _LANGUAGE_HELPERS if "language" in features else ""
    if "helpers" in features:
        helpers += _helper(scope)
        scope.calls = ["helper({f}, {t}, {n})"]
    prologue = ["a, b, c = q[0], q[1], q[2] * q[3]"] if takes_vector else []
    prologue += [replace(scope, floats=[*"abcx"]).fill("s, t, total, m = {t} * {t}, {t}, 0.0, 1")]
    result = "total + s * t"
    if "gathers" in features:
        scope.arrays = ["q", "q", "y"]
    if "elements" in features:
        scope.arrays = ["u", "v", "u", "v", "y", *(["q"] if takes_vector else [])]
        fresh = "q.copy()" if takes_vector else "np.array([a, b * c, x, c])"
        prologue += [f"u = {fresh}", f"v = {random.choice(['y.copy()', 'np.zeros(4)', 'y', 'u'])}"]
        result += " + u[0] * v[1] + u[2] * v[3] + u[1] * u[3] - v[0] * v[2]"
    if returns_array:
        result = random.choice([f"np.array([{result}, s, t * a, x, total])", f"({result}, s, t)"])
        if "elements" in features and random.random() < 0.5:
            result = random.choice(["u", "v"])
    body = _StatementGenerator(result).block(scope, random.randint(*(3, 8) if topic else (6, 18)))
    used = [pair for name, pair in _SET_UP.items() if name in body]
    prologue += [scope.fill(start) for start, _ in used]
    lines = [*prologue, body, *(end for _, end in used), f"return {result}"]
    signature = f"program({'q' if takes_vector else 'a, b, c'}, x, k, y, codes)"
    return ast.unparse(ast.parse(helpers + _definition(signature, lines)))


def as_log_density(source, *, takes_vector):
    """Turn a program into the log-density of a row."""
    names = [f"q[{index}]" for index in range(4)] if takes_vector else "abc"
    distance = " + ".join(f"({name} - x - y[{index}]) ** 2" for index, name in enumerate(names))
    density = _LOG_DENSITY.replace("PARAMETERS", "q" if takes_vector else "a, b, c")
    renamed = source.replace("def program(", "def ripple(")
    return ast.unparse(ast.parse(renamed + density.replace("DISTANCE", distance)))


def _helper(scope):
    features = scope.features & {*_SCALAR_FEATURES.split(), "loops", "whiles"} | {"returns"}
    inner = Scope(scope.random, features, ["s", "t"], ["m"])
    body = _StatementGenerator("total + s * t").block(inner, 3)
    return _definition("helper(s, t, m)", ["total = 0.0", body, "return total - s * t"])


def _definition(signature, lines):
    return f"def {signature}:\n" + textwrap.indent("\n".join(lines), " ") + "\n"


class _StatementGenerator:
    def __init__(self, result):
        self._result, self._names = result, 0

    def block(self, scope, size, in_loop=False):
        """Return about `size` statements, counting nested ones."""
        statements = []
        while size > 0 or not statements:
            share = scope.random.randint(1, max(1, size))
            statements.append(self._statement(scope, share, in_loop))
            size -= min(share, statements[-1].count("\n") + 1)
        return "\n".join(statements)

    def _statement(self, scope, size, in_loop):
        random = scope.random
        groups = [
            _TEMPLATES[name] for name in ["always", *sorted(scope.features)] if name in _TEMPLATES
        ]
        groups += [_JUMPS] * 2 if in_loop else []
        # The larger the statement, the more likely it is to be compound.
        nests = random.random() < 1 - 1.5 / size
        groups = [
            [f for f in templates if ("BLOCK" in f or "LOOP" in f) == nests] for templates in groups
        ]
        templates = random.choice([templates for templates in groups if templates])
        self._names += 1
        index = f"i{self._names}"
        template = random.choice(templates).replace("INDEX", index).replace("RESULT", self._result)
        nested = max(1, template.count("BLOCK") + template.count("LOOP"))
        lines = []
        for line in scope.fill(template).splitlines():
            word = line.strip()
            if word in ("BLOCK", "LOOP"):
                counters = [index] * 2 if word == "LOOP" else []
                inner = replace(scope, integers=scope.integers + counters)
                text = self.block(inner, (size - 1) // nested, in_loop or word == "LOOP")
                line = textwrap.indent(text, line.removesuffix(word))
            lines.append(line)
        return "\n".join(lines)
