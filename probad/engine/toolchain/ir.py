"""A typed model of textual LLVM IR, through which every pass reads and edits a module.

It works on text because Enzyme's LLVM has no Python binding and llvmlite's cannot edit. A body is
parsed on first use, and so are an instruction's operands. All that is not edited is printed
verbatim. Local names keep their `%` and quotes, while the names of functions have neither.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

FLOATS = ("double", "float")

_NAME = r'(?:[-\w.$]+|"[^"]*")'
_LOCAL = re.compile(f"%{_NAME}")
_SUCCESSOR = re.compile(f"label (%{_NAME})")
_CALLEE = re.compile(rf'((?:[^@"]+|"[^"]*")*+)@({_NAME})\(')
_FUNCTION = re.compile(r"^(declare .*|define .*\n(?:(?!}).*\n)*+})", re.M)
_LABEL = re.compile(f"({_NAME}):")
_STATEMENT_START = re.compile(rf"\n(?=  [%\w]|{_NAME}:)")
# Only the cases of a switch continue an instruction. Comments and blank lines may follow it.
_INSTRUCTION = re.compile(rf" *(?:(%{_NAME}) = )?((?:tail )?(\w+).*(?:\n  (?:  i|]).*)*)((?s:.*))")
_TOKEN = re.compile(r'(\s*)((?:[^"\s,()\[\]{}<>]+|"[^"]*")+|\S)')
_UNNESTED = re.compile(r'(?:[^"()\[\]{}<>]++|"[^"\s,]*+")*+')
_NESTING = dict.fromkeys("([{<", 1) | dict.fromkeys(")]}>", -1)
_TYPE = re.compile(r"(?:i\d+|ptr|double|float|half|void|label|metadata)$|[<\[{%]")
_ATTRIBUTE_GROUP = re.compile(r"^attributes #.*", re.M)
_METADATA_NODE = re.compile(r"^(!\d+) = (?:distinct )?!{(.*)}", re.M)
_TERMINATORS = ("br", "switch", "ret", "unreachable")


class UnknownTerminator(Exception):
    """A basic block ends in an instruction whose successors the model cannot tell."""


def _tokenize(text: str) -> list[list[str]]:
    """Split text into fields at commas, and those into words, but never inside brackets."""
    if _UNNESTED.fullmatch(text):
        return [field.split() for field in text.split(",")] if text.strip() else []
    fields: list[list[str]] = [[]]
    depth = 0
    for space, token in _TOKEN.findall(text):
        if not depth and token == ",":
            fields.append([])
        elif depth or (fields[-1] and not space):
            fields[-1][-1] += space + token
        else:
            fields[-1].append(token)
        depth += _NESTING.get(token, 0)
    return fields if fields[0] else []


class Operand(NamedTuple):
    """An operand or a parameter. `text` is all of it, with its type and attributes."""

    type: str
    value: str
    text: str

    @classmethod
    def parse(cls, words: list[str], implied_type: str = "") -> "Operand":
        is_typed = len(words) > 1 and bool(_TYPE.match(words[0]))
        is_constant_expression = words[-1].startswith("(")
        value = " ".join(words[is_typed:]) if is_constant_expression else words[-1]
        return cls(words[0] if is_typed else implied_type, value, " ".join(words))

    @property
    def is_local(self) -> bool:
        return self.value.startswith("%")


def _argument_list(text: str) -> list[Operand]:
    """Parse the parenthesised list that follows the function's name in a call or a header."""
    start = _CALLEE.match(text)
    bracketed = _tokenize(text[start.end() - 1 :])[0][0] if start else "()"
    return [Operand.parse(words) for words in _tokenize(bracketed[1:-1])]


class Instruction:
    """An instruction, printed as `result = expression, metadata`. `result` may be empty."""

    def __init__(self, text: str, block: "BasicBlock") -> None:
        self.block = block
        self.replace(text)

    def __str__(self) -> str:
        result = f"{self.result} = " if self.result else ""
        return f"  {result}{self.expression}{self.metadata}{self._trailer}"

    def replace(self, text: str) -> None:
        """Turn this into the instruction in `text`."""
        match = _INSTRUCTION.match(text)
        assert match, text
        self.result, rest, self.opcode, self._trailer = match.groups("")
        self.expression = rest.partition(", !")[0]
        self.metadata = rest[len(self.expression) :]
        self._fields: tuple[list[str], list[list[str]]] | None = None

    def insert_before(self, *texts: str) -> None:
        self.block.insert(self.block.instructions.index(self), *texts)

    def insert_after(self, *texts: str) -> None:
        self.block.insert(self.block.instructions.index(self) + 1, *texts)

    def erase(self) -> None:
        self.block.instructions.remove(self)

    def replace_use(self, old: str, new: str) -> None:
        """Refer to another local value or label."""
        expression = _LOCAL.sub(lambda name: new if name[0] == old else name[0], self.expression)
        self.expression, self._fields = expression, None

    def attach(self, kind: str, node: str) -> None:
        self.metadata += f", !{kind} {node}"

    def attached(self, kind: str) -> str:
        """Return the metadata node of this kind, or an empty string."""
        fields = _tokenize(self.metadata.removeprefix(","))
        return next((" ".join(node) for name, *node in fields if name == f"!{kind}"), "")

    def _parse(self) -> tuple[list[str], list[list[str]]]:
        """Return the words between the opcode and the first type, and the fields from there on."""
        if self._fields is None:
            first, *others = _tokenize(self.expression.partition(self.opcode)[2]) or [[]]
            flags = list(itertools.takewhile(lambda word: not _TYPE.match(word), first))
            self._fields = flags, [first[len(flags) :] or [""], *others]
        return self._fields

    @property
    def flags(self) -> list[str]:
        """The words before the first type, such as `nsw`, `afn` or a comparison's predicate."""
        return self._parse()[0]

    @property
    def type(self) -> str:
        """The first type named: the result's for a phi, load or call, else the first operand's."""
        return self._parse()[1][0][0]

    @property
    def operands(self) -> list[Operand]:
        """The operands in order. Those of a call are its arguments, and of a phi its values."""
        if self.opcode == "call":
            return _argument_list(self.expression)
        if self.opcode == "phi":
            return [Operand(self.type, value, value) for value, _ in self.incoming]
        fields = self._parse()[1][self.opcode in ("load", "alloca", "getelementptr") :]
        typed = (words[:-2] if words[-2:-1] == ["to"] else words for words in fields)
        return [Operand.parse(words, self.type) for words in typed if words[0] not in ("align", "")]

    @property
    def incoming(self) -> list[tuple[str, str]]:
        """The (value, predecessor) pairs of a phi."""
        pairs = (_tokenize(words[-1][1:-1]) for words in self._parse()[1])
        return [(" ".join(value), label) for value, (label,) in pairs]

    @property
    def uses(self) -> list[str]:
        """The local names that the expression refers to, labels included."""
        return _LOCAL.findall(self.expression)

    @property
    def callee(self) -> str:
        """The name of the function that this calls directly, or an empty string."""
        match = self.opcode == "call" and _CALLEE.match(self.expression)
        return match[2].strip('"') if match else ""

    def set_callee(self, name: str, arguments: Sequence[str] | None = None) -> None:
        """Call another function. New `arguments` also drop the call's function attributes."""
        match = _CALLEE.match(self.expression)
        assert match
        rest = self.expression[match.end() :] if arguments is None else f"{', '.join(arguments)})"
        self.expression, self._fields = f"{match[1]}@{name}({rest}", None


class BasicBlock:
    """A label and its instructions. The label of an unnamed entry block is empty."""

    def __init__(self, statements: Sequence[str]) -> None:
        match = _LABEL.match(statements[0])
        self.label = f"%{match[1]}" if match else ""
        self._heading = statements[: bool(match)]
        self.instructions = [Instruction(text, self) for text in statements[bool(match) :]]
        if not self.instructions or self.terminator.opcode not in _TERMINATORS:
            raise UnknownTerminator(f"block {self.label} ends in: {statements[-1].strip()}")

    def __str__(self) -> str:
        return "\n".join([*self._heading, *map(str, self.instructions)])

    def insert(self, index: int, *texts: str) -> None:
        self.instructions[index:index] = [Instruction(text, self) for text in texts]

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    @property
    def successors(self) -> list[str]:
        return _SUCCESSOR.findall(self.terminator.expression)

    @property
    def condition(self) -> str:
        """The value that a conditional branch at the end tests, or an empty string."""
        branch = self.terminator
        return branch.operands[0].value if branch.opcode == "br" and branch.type == "i1" else ""

    def replace_successor(self, old: str, new: str) -> None:
        """Redirect the edges to `old`. Phis are not updated."""
        self.terminator.replace_use(old, new)


class Function:
    """A function's definition or declaration. `header` is its first line."""

    def __init__(self, text: str) -> None:
        self.header = text.partition("\n")[0]
        self._body = text[len(self.header) :]
        self._blocks: dict[str, BasicBlock] | None = None
        match = _CALLEE.match(self.header)
        assert match, self.header
        self.name, self.return_type = match[2].strip('"'), _tokenize(match[1])[-1][-1]

    def __str__(self) -> str:
        if not self._blocks:
            return self.header + self._body
        return "\n".join([self.header + self._preamble, *map(str, self._blocks.values()), "}"])

    @property
    def parameters(self) -> list[Operand]:
        return _argument_list(self.header)

    @property
    def blocks(self) -> dict[str, BasicBlock]:
        """The basic blocks by label, starting with the entry."""
        if self._blocks is None:
            self._preamble, *statements = _STATEMENT_START.split(self._body.removesuffix("\n}"))
            starts = [k for k, text in enumerate(statements) if not k or text[0] != " "]
            spans = itertools.pairwise([*starts, len(statements)])
            blocks = (BasicBlock(statements[start:stop]) for start, stop in spans)
            self._blocks = {block.label: block for block in blocks}
        return self._blocks

    @property
    def entry(self) -> BasicBlock:
        return next(iter(self.blocks.values()))

    def instructions(self, *opcodes: str) -> list[Instruction]:
        """List the instructions with these opcodes, or all. The caller may edit as it iterates."""
        every = (each for block in self.blocks.values() for each in block.instructions)
        return [each for each in every if each.opcode in opcodes] if opcodes else list(every)

    def calls(self, *names: str) -> list[Instruction]:
        """List the calls to these functions. A name that ends in a dot is a prefix."""
        if self._blocks is None and not any(name in self._body for name in names):
            return []
        prefixes = tuple(name for name in names if name.endswith("."))
        calls = self.instructions("call")
        return [x for x in calls if (name := x.callee) in names or name.startswith(prefixes)]

    def add_block(self, label: str, *texts: str) -> None:
        self.blocks[label] = BasicBlock([f"{label[1:]}:", *texts])

    def add_attribute(self, attribute: str) -> None:
        """Add a function attribute to a definition, after the parameters and `unnamed_addr`."""
        (words,) = _tokenize(self.header)
        place = max(k for k, word in enumerate(words) if "@" in word or "unnamed_addr" in word) + 1
        self.header = " ".join([*words[:place], attribute, *words[place:]])

    def drop_attributes(self) -> None:
        """Remove the attributes of a definition that LLVM has printed, which are in a group."""
        (words,) = _tokenize(self.header)
        self.header = " ".join(word for word in words if not word.startswith("#"))

    def fresh_names(self, stem: str) -> Iterator[str]:
        """Yield unused local names. They are still unused with any suffix after a dot."""
        text = str(self)
        while f"%{stem}." in text:
            stem += "_"
        yield from (f"%{stem}.{number}" for number in itertools.count())


class Module:
    """A module's functions by name, and the text between them."""

    def __init__(self, text: str) -> None:
        self.load(text)

    def __str__(self) -> str:
        return "".join(map(str, self._parts))

    def load(self, text: str) -> None:
        """Replace the whole module."""
        self._parts: list[str | Function] = []
        self.append(text)

    def append(self, text: str) -> None:
        pieces = _FUNCTION.split(f"\n{text}\n" if self._parts else text)
        self._parts += [Function(piece) if k % 2 else piece for k, piece in enumerate(pieces)]

    @property
    def symbols(self) -> dict[str, Function]:
        """The functions that are defined or declared, by name."""
        return {part.name: part for part in self._parts if isinstance(part, Function)}

    @property
    def functions(self) -> list[Function]:
        """The functions that are defined."""
        return [each for each in self.symbols.values() if each.header.startswith("define")]

    def declared(self, prefix: str = "") -> list[str]:
        """List the names with this prefix of the functions that have no body."""
        names = (name for name, each in self.symbols.items() if each.header.startswith("declare"))
        return [name for name in names if name.startswith(prefix)]

    def fresh_name(self, stem: str) -> str:
        """Return a name that no function has."""
        known = self.symbols
        return next(name for k in itertools.count() if (name := f"{stem}.{k}") not in known)

    def declare(self, *declarations: str) -> None:
        """Add those of the declarations that the module lacks."""
        known = self.symbols
        self.append("\n".join(text for text in declarations if Function(text).name not in known))

    def instructions(self, *opcodes: str) -> list[Instruction]:
        return [each for function in self.functions for each in function.instructions(*opcodes)]

    def calls(self, *names: str) -> list[Instruction]:
        return [call for function in self.functions for call in function.calls(*names)]

    def replace(self, name: str, text: str) -> None:
        """Replace the definition or declaration of a function, if there is one."""
        if function := self.symbols.get(name):
            self._parts[self._parts.index(function)] = Function(text) if text else ""

    def erase(self, name: str) -> None:
        self.replace(name, "")

    def rename(self, old: str, new: str) -> None:
        """Rename a function, if there is one, and redirect the calls to it."""
        for call in self.calls(old):
            call.set_callee(new)
        if function := self.symbols.get(old):
            self.replace(old, _CALLEE.sub(rf"\1@{new}(", str(function), count=1))

    def replace_attribute(self, old: str, new: str) -> None:
        """Replace a function attribute in all headers and attribute groups. `new` may be empty."""
        old, new = f" {old}", f" {new}".rstrip()
        for function in self.symbols.values():
            function.header = function.header.replace(old, new)
        self._substitute(_ATTRIBUTE_GROUP, lambda group: group[0].replace(old, new))

    def loops_with_hint(self, name: str) -> set[str]:
        """Return the metadata nodes of the loops that have the hint `llvm.loop.<name>`."""
        nodes = self._metadata_nodes()
        hints = {node for node, items in nodes.items() if items[0] == f'!"llvm.loop.{name}"'}
        return {node for node, items in nodes.items() if hints.intersection(items)}

    def tags_of_type(self, name: str) -> set[str]:
        """Return the `tbaa` metadata nodes that give an access the C type `name`."""
        nodes = self._metadata_nodes()
        types = {node for node, items in nodes.items() if items[0] == f'!"{name}"'}
        return {node for node, items in nodes.items() if items[0] in types}

    def replace_loop_hint(self, name: str, rewrite: Callable[[int], tuple[str, int]]) -> None:
        """Replace each `llvm.loop.<name>` hint by the name and value that `rewrite` makes of it."""
        hint = '!"llvm.loop.{}", i32 {}'.format
        pattern = re.compile(hint(name, r"(\d+)"))
        self._substitute(pattern, lambda found: hint(*rewrite(int(found[1]))))

    def _metadata_nodes(self) -> dict[str, list[str]]:
        texts = (part for part in self._parts if isinstance(part, str))
        return {k: v.split(", ") for text in texts for k, v in _METADATA_NODE.findall(text)}

    def _substitute(self, pattern: re.Pattern[str], new: Callable[[re.Match[str]], str]) -> None:
        self._parts = [pattern.sub(new, x) if isinstance(x, str) else x for x in self._parts]
