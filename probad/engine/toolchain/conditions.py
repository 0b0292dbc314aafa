"""Make a reverse sweep remember a branch's condition if working it out again could trap.

To tell which of three ways led to a block, Enzyme evaluates two conditions, even where the first
kept the second from running. A load in the second then has a wild index, which was never checked
or was never put on the tape.
"""

import re

from .flow import FUNCTION, NAME, Flow, following

_DEFINITION = re.compile(rf"^  ({NAME}) = (?:tail )?(\w+) (.*)$", re.M)
_BRANCH = re.compile(rf"  br i1 ({NAME}),")
_MAY_TRAP = {"load", "sdiv", "udiv", "srem", "urem"}


def with_conditions_kept(text: str) -> str:
    return FUNCTION.sub(lambda function: _kept(function[0]), text)


def _kept(function: str) -> str:
    flow, risky = Flow(function), _risky_values(function)
    reversed_blocks = flow.returning()
    conditions = {
        branch[1]
        for label in reversed_blocks
        if (branch := _BRANCH.match(flow.blocks[label][-1]))
        and reversed_blocks.issuperset(flow.successors[label])
    }
    kept = conditions & risky
    return _DEFINITION.sub(
        lambda each: each[0] + ", !enzyme_mustcache !{}" * (each[1] in kept), function
    )


def _risky_values(function: str) -> set[str]:
    users: dict[str, list[str]] = {}
    pending = []
    for name, operation, operands in _DEFINITION.findall(function):
        pending += [name] if operation in _MAY_TRAP else []
        for operand in re.findall(NAME, operands):
            users.setdefault(operand, []).append(name)
    return following(users, pending)
