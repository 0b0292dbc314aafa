"""The expressions in a formula, such as `log(dose)`, and their evaluation on columns.

They have Python's syntax, with `^` for a power and backticks around any name. They are interpreted
and never passed to `eval`, so they can do only what `functions.py` lists.
"""

import ast
import itertools
import keyword
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from probad.data.design.factors import Factor
from probad.data.design.functions import (
    CONSTANTS,
    FROM_ALL_ROWS,
    FROM_MOMENTS,
    ROW_WISE,
    ColumnMoments,
    as_floats,
)
from probad.data.names import suggestion
from probad.errors import DataError

Variables = Mapping[str, Any]  # an array or a `Factor` for each column in use
States = dict[str, Any]  # by the text of a call: its `ColumnMoments`, or a dict of its knots

_FUNCTIONS = {**ROW_WISE, **FROM_MOMENTS, **FROM_ALL_ROWS}
_WORDS = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]+)`|\b(as\.)?([^\W\d]\w*)|\^""")
_PYTHON_WORDS = ("True", "False", "None", "and", "or", "not", "in", "if", "else")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.USub: np.negative,
}
_LOGICAL = {ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or, ast.Invert: np.logical_not}
_NODES = (ast.Name, ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Call, ast.keyword, ast.Load)
_NODES_WITH_OPERATORS = (*_NODES, ast.BinOp, ast.UnaryOp, ast.Compare, *_OPERATORS, *_LOGICAL)
_MAKE_A_COLUMN = "Compute it beforehand, as a column of the data."
_RANDOM_TERMS_OF_R = {
    "diag": "For uncorrelated effects, write (x || g).",
    "us": "For correlated effects, write (x | g).",
    "frailty": "For a random effect, write (1 | g).",
} | dict.fromkeys(
    ["ar1", "cs", "toep", "ou", "mat", "gau", "rr"],
    "For effects with a structured covariance, declare them with probad.latent in a @likelihood.",
)


@dataclass(frozen=True, eq=False)
class Expression:
    """A checked expression. `text` is its label."""

    text: str
    node: ast.expr

    @classmethod
    def column(cls, name: str) -> Self:
        return cls(name, ast.Name(name))

    @classmethod
    def parse(cls, source: str, outermost: tuple[str, ...] = ()) -> Self:
        """Parse an expression, which may also be a call of one of the `outermost` functions."""
        quoted: list[str] = []

        def rewrite(match: re.Match[str]) -> str:
            string, name, prefix, word = match.groups()
            is_plain = word and word.isascii() and not prefix  # Python would normalise the others
            if string or (is_plain and (word in _PYTHON_WORDS or not keyword.iskeyword(word))):
                return match[0]
            if not (name or word):
                return "**"  # before parsing, since Python's ^ binds less tightly than +
            quoted.append(name or match[0])
            return f"_quoted_{len(quoted) - 1}_"

        try:
            tree = ast.parse(_WORDS.sub(rewrite, source).strip(), mode="eval").body
        except SyntaxError as error:
            raise ValueError(
                f"The formula's {source.strip()} cannot be read: {error.msg}."
            ) from None
        expression = cls.of(_Normalizer(quoted).visit(tree))
        expression._check(outermost)
        return expression

    @classmethod
    def of(cls, node: ast.expr) -> Self:
        return cls(node.id if isinstance(node, ast.Name) else ast.unparse(_as_written(node)), node)

    @property
    def function(self) -> str | None:
        """The name of the function that it calls last, if it is a call."""
        return _callee(self.node) if isinstance(self.node, ast.Call) else None

    @property
    def arguments(self) -> list[Self]:
        """The positional arguments of that function."""
        return list(map(self.of, getattr(self.node, "args", ())))

    @property
    def keywords(self) -> list[str]:
        return [each.arg for each in getattr(self.node, "keywords", ())]

    @property
    def is_name(self) -> bool:
        return isinstance(self.node, ast.Name)

    def names(self) -> list[str]:
        """Return the names of the columns and constants that it reads."""
        return [node.id for node in _walk(self.node) if isinstance(node, ast.Name)]

    def stateful_calls(self) -> list[Self]:
        """Return the calls that need a fitted state, the innermost first."""
        calls = (node for node in _walk(self.node) if isinstance(node, ast.Call))
        return [self.of(n) for n in calls if _callee(n) in FROM_MOMENTS | FROM_ALL_ROWS]

    def evaluate(self, variables: Variables, states: States) -> Any:
        """Return its value in each row. A call that has no state yet gets it from these rows."""
        if isinstance(self.node, ast.Name) and self.node.id in variables:
            return variables[self.node.id]
        try:
            with np.errstate(all="ignore"):  # the caller names the rows that are not finite
                return _Evaluator(variables, states).visit(self.node)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise self.error(error) from None

    def error(self, cause: object) -> DataError:
        return DataError(f"The formula's {self.text} cannot be computed: {str(cause).rstrip('.')}.")

    def _check(self, outermost: tuple[str, ...]) -> None:
        for node in _walk(self.node):
            if isinstance(node, ast.Call):
                name = _callee(node)
                if name not in _FUNCTIONS and not (node is self.node and name in outermost):
                    advice = f"{suggestion(name, _FUNCTIONS)} {_MAKE_A_COLUMN}".lstrip()
                    raise ValueError(
                        f"The formula's {self.text} calls {name}(), which a formula cannot use "
                        f"there. {_RANDOM_TERMS_OF_R.get(name, advice)}"
                    )
                if name not in ROW_WISE and not node.args:
                    raise ValueError(f"In the formula's {self.text}, {name}() needs a column.")
                if (end := name.rpartition(".")[2]) in ("min", "max") and len(node.args) > 1:
                    raise ValueError(
                        f"In the formula's {self.text}, {name}() is that of one whole column. For "
                        f"that of two values in each row, write p{end}() or np.{end}imum()."
                    )
            elif isinstance(node, ast.BoolOp | ast.Not) or len(getattr(node, "ops", ())) > 1:
                raise ValueError(
                    f"In the formula's {self.text}, combine conditions with &, | and ~, and put "
                    "each in brackets, as in (x > 0) & (x < 5)."
                )
            elif not isinstance(node, _NODES_WITH_OPERATORS):
                raise ValueError(
                    f"The formula's {self.text} has more than arithmetic, comparisons and calls. "
                    + _MAKE_A_COLUMN
                )


def _callee(node: ast.Call) -> str:
    return node.func.id if isinstance(node.func, ast.Name) else ast.unparse(node.func)


def _walk(node: ast.AST) -> Iterator[ast.AST]:
    """Yield each node after its children, leaving out the names of functions."""
    for child in ast.iter_child_nodes(node):
        if child is not getattr(node, "func", None):
            yield from _walk(child)
    yield node


class _Normalizer(ast.NodeTransformer):
    """Makes one `Name` of a quoted or dotted name, and makes `x.f(y)` the call `.f(x, y)`."""

    def __init__(self, quoted: list[str]) -> None:
        self._quoted = quoted

    def _unquoted(self, name: str) -> str:
        return re.sub(r"_quoted_(\d+)_", lambda match: self._quoted[int(match[1])], name)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self._unquoted(node.id))

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner, name = self.visit(node.value), self._unquoted(node.attr)
        return ast.Name(f"{owner.id}.{name}") if isinstance(owner, ast.Name) else node

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str() as name)], []):
                return ast.Name(name)
            case ast.Call(ast.Attribute(owner, method)) if ast.unparse(owner) not in (
                "np",
                "contr",
            ):
                node = ast.Call(ast.Name(f".{method}"), [owner, *node.args], node.keywords)
        return self.generic_visit(node)


def _as_written(node: Any) -> Any:
    """Return a copy of a normalised tree that prints as a user would write it."""
    if isinstance(node, list):
        return list(map(_as_written, node))
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Name):
        return node if re.fullmatch(r"[^\W\d][\w.]*", node.id) else ast.Name(f"`{node.id}`")
    fields = {name: _as_written(value) for name, value in ast.iter_fields(node)}
    if isinstance(node, ast.Call) and (name := _callee(node)).startswith("."):
        fields["func"] = ast.Attribute(fields["args"].pop(0), name[1:])
    return type(node)(**fields)


class _Evaluator(ast.NodeVisitor):
    def __init__(self, variables: Variables, states: States) -> None:
        self._variables, self._states = variables, states

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id not in self._variables:
            return CONSTANTS[node.id]
        value = self._variables[node.id]
        return value if isinstance(value, Factor) else np.asarray(value)  # it may be on a GPU

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_List(self, node: ast.List | ast.Tuple) -> Any:
        return list(map(self.visit, node.elts))

    visit_Tuple = visit_List

    def visit_Dict(self, node: Any) -> Any:
        return dict(zip(map(self.visit, node.keys), map(self.visit, node.values), strict=True))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        return _operate(node.op, self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return _operate(node.op, self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> Any:
        operator, sides = node.ops[0], [self.visit(node.left), self.visit(node.comparators[0])]
        factor, other = sorted(sides, key=lambda side: not isinstance(side, Factor))
        if not isinstance(factor, Factor):
            return _operate(operator, *sides)
        if not isinstance(operator, ast.Eq | ast.NotEq):
            raise ValueError(_instead_of_order(node, factor, other, factor is sides[0]))
        if isinstance(other, Factor):
            is_equal = other.positions_in(factor.levels)[other.codes] == factor.codes
        else:
            is_equal = factor.equals_any([other])
        return is_equal == isinstance(operator, ast.Eq)

    def visit_Call(self, node: ast.Call) -> Any:
        name, args = _callee(node), list(map(self.visit, node.args))
        kwargs: Any = {each.arg: self.visit(each.value) for each in node.keywords}
        if name in ROW_WISE:
            return _call(name, *args, **kwargs)
        key, x = Expression.of(node).text, as_floats(args[0])
        if x.ndim != 1:
            raise ValueError(f"{name}() takes one column")
        if key not in self._states:
            self._states[key] = ColumnMoments.of(x) if name in FROM_MOMENTS else {}
        return _call(name, self._states[key], x, *args[1:], **kwargs)


def _call(name: str, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return _FUNCTIONS[name](*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:  # the call itself was accepted
            raise
        raise ValueError(f"{name}() does not take these arguments") from None


def _instead_of_order(node: ast.Compare, factor: Factor, other: Any, is_first: bool) -> str:
    """Say what to write for `<` or `>` of a factor, whose order new data need not keep."""
    levels = factor.order or factor.levels
    chosen = list(levels[-1:])
    if isinstance(other, str | int | float) and other in levels:
        sides = np.arange(len(levels)), levels.index(other)
        is_chosen = _OPERATORS[type(node.ops[0])](*(sides if is_first else sides[::-1]))
        chosen = list(itertools.compress(levels, is_chosen))
    name = ast.unparse(_as_written(node.left if is_first else node.comparators[0]))
    return f"levels are compared only by == and !=. List them, as in {name}.isin({chosen})"


def _operate(operator: ast.AST, *operands: Any) -> Any:
    if logical := _LOGICAL.get(type(operator)):
        if any(np.asarray(each).dtype.kind != "b" for each in operands):
            raise ValueError("&, | and ~ take conditions in brackets, as in (x > 0) & (k == 1)")
        return logical(*operands)
    numbers = list(map(as_floats, operands))
    if len({each.ndim for each in numbers} - {0}) > 1:
        raise ValueError("it mixes a column with a matrix")
    if isinstance(operator, ast.cmpop) and any(np.isnan(each).any() for each in numbers):
        raise ValueError("it compares a value that is NaN in some rows")
    result = _OPERATORS[type(operator)](*numbers)
    return result if result.ndim else result.item()
