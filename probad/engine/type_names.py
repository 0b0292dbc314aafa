"""Numba's types in plain words, for messages."""

import re
from typing import Any

from numba import typeof, types

_MOST_PARTS = 4


def in_words(typ: Any, *, plural: bool = False) -> str:
    """Describe a type, as in "a 2-D array of floats"."""
    typ = types.unliteral(typ) if isinstance(typ, types.Type) else typ
    if isinstance(typ, types.NoneType):
        return "None"
    if isinstance(typ, types.Optional):
        return f"{in_words(typ.type, plural=plural)} or None"
    noun, rest = _noun(typ)
    if plural:
        return f"{noun}s{rest}"
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}{rest}"


def _noun(typ: Any) -> tuple[str, str]:
    if isinstance(typ, types.Array):
        return f"{typ.ndim}-D array", f" of {in_words(typ.dtype, plural=True)}"
    if isinstance(typ, types.List):
        return (
            ("list", f" of {in_words(typ.dtype, plural=True)}")
            if typ.is_precise()
            else ("empty list", "")
        )
    if isinstance(typ, types.BaseTuple | types.LiteralList):
        noun = "tuple" if isinstance(typ, types.BaseTuple) else "list"
        parts = [in_words(each) for each in typ.types]
        if len(parts) > 1 and len(set(parts)) == 1:
            return noun, f" of {len(parts)} {in_words(typ.types[0], plural=True)}"
        if 0 < len(parts) <= _MOST_PARTS:
            return noun, f" of {' and '.join(parts)}"
        return noun, f" of {len(parts)} items"
    if isinstance(keys := getattr(typ, "keys", None), tuple):
        return "dict", f" with the keys {', '.join(map(repr, keys))}" if keys else " with no keys"
    if isinstance(typ, types.Float | types.Integer) and typ not in (types.float64, types.int64):
        return str(typ), ""
    nouns = {
        types.Boolean: "boolean",
        types.Integer: "integer",
        types.Float: "float",
        types.Complex: "complex number",
        types.UnicodeType: "string",
        types.SliceType: "slice",
        types.RangeType: "range",
        types.Set: "set",
        types.Module: "module",
        types.DTypeSpec: "type",
        types.Callable: "function",
        types.IteratorType: "iterator",
    }
    return next((noun for kind, noun in nouns.items() if isinstance(typ, kind)), "object"), ""


_SCALAR = r"(?:bool|u?int\d+|float\d+|complex\d+|unicode_type)"
_JARGON = re.compile(
    r"nopython|[Nn]umba|No implementation|Invalid use|Unknown attribute|[Cc]annot (?:unify|resolve)"
    r"|Resolution failure"
    r"|signature|does not take \(|[A-Za-z]\((?!\))|\$|<|\w\.\d|got: |0x[0-9a-f]"
)


def in_plain_words(text: str) -> str:
    """Replace the commonest of Numba's names of types within some text."""

    def scalar(name: str) -> types.Type:
        return getattr(types, name.replace("bool", "boolean"))

    forms = {
        rf"(?:readonly |unaligned )*array\(({_SCALAR}), (\d+)d, [CFA]\)": (
            lambda found: types.Array(scalar(found[1]), int(found[2]), "C")
        ),
        rf"(?:reflected )?list\(({_SCALAR})\)<iv=.*?>": lambda found: types.List(scalar(found[1])),
        rf"UniTuple\(({_SCALAR}) x (\d+)\)": lambda found: types.UniTuple(
            scalar(found[1]), int(found[2])
        ),
        r"Literal\[(int|str|bool)\]\(.*?\)": lambda found: typeof(
            {"int": 0, "str": ""}.get(found[1], True)
        ),
        r"(?<=not )(float64|int64|complex128|unicode_type)\b": lambda found: scalar(found[1]),
    }
    for pattern, read in forms.items():
        text = re.sub(pattern, lambda found, read=read: in_words(read(found)), text)  # type: ignore[misc]
    return text


def has_jargon(text: str) -> bool:
    """Return whether a message would mean something only to those who know Numba."""
    return bool(_JARGON.search(re.sub(r"np\.\w+\(", "", text)))
