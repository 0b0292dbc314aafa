"""Translate IR text between llvmlite's LLVM 22 and Enzyme's LLVM 24."""

import re
import struct

_NOT_IN_NAME = r'(?<![\w.%@"])'
_DECIMAL = r"-?\d+\.\d+e[+-]\d+"
_NON_FINITE = {
    "+inf": "0x7FF0000000000000",
    "-inf": "0xFFF0000000000000",
    "+qnan": "0x7FF8000000000000",
    "-qnan": "0xFFF8000000000000",
}


def to_enzyme(text: str) -> str:
    """Translate to LLVM 24, by dropping the alias scopes, whose form differs."""
    text = re.sub(r", !(?:noalias|alias\.scope) !\d+", "", text)
    return re.sub(r"^ .*@llvm\.experimental\.noalias\.scope\.decl.*\n", "", text, flags=re.M)


def to_llvmlite(text: str) -> str:
    """Translate to LLVM 22. String constants are skipped, since they may contain any text."""
    return "\n".join(line if ' c"' in line else _downgrade(line) for line in text.splitlines())


def _downgrade(line: str) -> str:
    if line.startswith("!llvm.errno.tbaa"):
        return ""
    if line.startswith("!"):
        return re.sub(r"(= distinct !\{!\d+), i1 (?:false|true)", r"\1", line)
    if line.startswith("attributes"):
        return re.sub(r", target_mem\d*: \w+", "", line)
    if "float" in line:
        line = re.sub(r"\bf0x([0-9A-F]{8})\b", _widen_bits, line)
        mixed = re.search(r"\bdouble\b", line)
        line = re.sub((r"(?<=float )" if mixed else _NOT_IN_NAME) + _DECIMAL, _widen_decimal, line)
    if "f0x" in line:
        line = re.sub(r"\bf0x(?=[0-9A-F]{16}\b)", "0x", line)
    if "inf" in line or "nan" in line:
        line = re.sub(_NOT_IN_NAME + r"[+-](?:inf|qnan)\b", lambda m: _NON_FINITE[m[0]], line)
    return line


def _widen_bits(match: re.Match[str]) -> str:
    return _as_double(bytes.fromhex(match[1]))


def _widen_decimal(match: re.Match[str]) -> str:
    return _as_double(struct.pack(">f", float(match[0])))


def _as_double(single: bytes) -> str:
    """Spell a float32 constant as LLVM 22 requires: as the bits of the equal double."""
    return "0x" + struct.pack(">d", *struct.unpack(">f", single)).hex().upper()
