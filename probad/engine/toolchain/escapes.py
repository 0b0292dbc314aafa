"""Make Enzyme see that an array may be written through a pointer that was chosen among several.

It takes memory whose address has not escaped for distinct from any phi or select, even one that
chooses that very memory. A reverse sweep then reads again what has since been overwritten.
"""

import re

from .enzyme import INACTIVE
from .flow import NAME

_ALLOCATION = re.compile(rf"^  ({NAME}) = .*call .*@[mc]alloc\(.*\n", re.M)
_ESCAPE = "probad.escape"
_DECLARATION = (
    f"declare void @{_ESCAPE}(ptr readnone) nounwind willreturn nofree nosync "
    f"memory(inaccessiblemem: readwrite) {INACTIVE}"
)


def with_escapes(text: str) -> str:
    text = _ALLOCATION.sub(rf"\g<0>  call void @{_ESCAPE}(ptr \1)\n", text)
    return f"{text}\n{_DECLARATION}\n"


def without_escapes(text: str) -> str:
    return re.sub(rf"^.*@{re.escape(_ESCAPE)}\(.*\n", "", text, flags=re.M)
