"""Test-case reduction for failing programs."""

import ast
import copy
import itertools


def shrink(case, verdict, run_case):
    """Simplify a case for as long as it fails in the same way. Returns it with its verdict."""

    def kind(verdict):
        return verdict.outcome, verdict.detail.partition(":")[0], "report: " in verdict.detail

    for edits in (_without_statements, _with_simpler_expressions, _without_statements):
        position = 0
        while source := next(itertools.islice(edits(ast.parse(case.source)), position, None), None):
            smaller = case._replace(source=source)
            if kind(new := run_case(smaller)) == kind(verdict):
                case, verdict = smaller, new
            else:
                position += 1
    return case, verdict


def _without_statements(tree):
    """Yield the source with one statement removed, or replaced by its body."""
    for node in ast.walk(tree):
        for block in (getattr(node, name, None) for name in ("body", "orelse")):
            if not isinstance(block, list):
                continue
            for index, statement in reversed(list(enumerate(block))):
                if isinstance(statement, ast.Pass) or _keeps_loop_finite(node, index):
                    continue
                is_nested = isinstance(statement, ast.If | ast.For | ast.While)
                for new in [[], *([statement.body] if is_nested else [])]:
                    original = copy.copy(block)
                    block[index : index + 1] = new
                    block[:] = block or [ast.Pass()]
                    yield ast.unparse(tree)
                    block[:] = original


def _keeps_loop_finite(node, index):
    return isinstance(node, ast.While) and index in (
        0,
        1 if isinstance(node.test, ast.Constant) else 0,
    )


def _with_simpler_expressions(tree):
    """Yield the source with one operation replaced by one of its operands."""
    for node in ast.walk(tree):
        for name in ("value", "left", "right", "body", "orelse"):
            old = getattr(node, name, None)
            for operand in _operands(old):
                setattr(node, name, operand)
                yield ast.unparse(tree)
                setattr(node, name, old)


def _operands(node):
    match node:
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return [left, right]
        case ast.Call(ast.Attribute(ast.Name("math")), args):
            return args
    return []
