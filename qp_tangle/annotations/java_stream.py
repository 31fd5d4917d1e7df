"""Java's object serialization stream, parsed as plain data. No class is loaded and nothing runs."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_DEPTH = 200
MAGIC, FIRST_HANDLE = b"\xac\xed\x00\x05", 0x7E0000
NULL, REFERENCE, CLASS_DESCRIPTION, OBJECT, STRING, ARRAY, CLASS, BLOCK, END = range(0x70, 0x79)
LONG_BLOCK, LONG_STRING, ENUM = 0x7A, 0x7C, 0x7E
WRITES_ITSELF, SERIALIZABLE, EXTERNALIZABLE = 1, 2, 4
PRIMITIVES = dict(zip("BCDFIJSZ", "bHdfiqh?", strict=True))
"""From Java's type codes to struct's."""

_MAX_ANCESTORS = 32
_DTYPES = {f"[{code}": np.dtype(f">{letter}") for code, letter in PRIMITIVES.items()}
_BYTE, _SHORT, _INT, _LONG = (struct.Struct(f">{letter}") for letter in "BHIQ")


@dataclass(slots=True, eq=False, repr=False)
class JavaObject:
    kind: str
    """Its class, without the package."""
    fields: dict[str, Any]
    contents: list[Any]
    """The objects that it wrote besides its fields, such as the items of a list."""


@dataclass(frozen=True, slots=True)
class _Layout:
    """What one class of an object's ancestry puts in the stream."""

    numbers: struct.Struct
    number_names: list[str]
    object_names: list[str]
    has_contents: bool


@dataclass(slots=True, eq=False, repr=False)
class _Class:
    name: str
    layouts: list[_Layout]


def parse(data: bytes) -> Iterator[Any]:
    """The stream's values: None, text, arrays and objects. Raises ValueError if it is damaged.

    Loose numbers between objects are passed over.
    """
    if not data.startswith(MAGIC):
        raise ValueError("it is not a Java stream")
    parser = _Parser(data)
    try:
        while parser.position < len(data):
            if not parser.skip_block():
                yield parser.value(0)
    except (struct.error, IndexError):
        raise ValueError("it is cut short or garbled") from None


class _Parser:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, len(MAGIC)
        self.handles: list[Any] = []

    def value(self, depth: int) -> Any:
        tag = self.data[self.position]
        self.position += 1
        if tag == REFERENCE:
            (handle,) = _INT.unpack_from(self.data, self.position)
            self.position += 4
            return self.handles[handle ^ FIRST_HANDLE]
        if tag == NULL:
            return None
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested over {MAX_DEPTH} deep")
        if tag == OBJECT:
            return self._object(depth + 1)
        if tag == ARRAY:
            return self._array(depth + 1)
        if tag in (STRING, LONG_STRING):
            return self._keep(self._text(_SHORT if tag == STRING else _LONG))
        if tag == CLASS_DESCRIPTION:
            return self._description(depth + 1)
        if tag in (CLASS, ENUM):
            item = self._keep(JavaObject(self._class(depth + 1).name, {}, []))
            if tag == ENUM:
                item.fields["name"] = self.value(depth + 1)
            return item
        raise ValueError(f"byte {self.position - 1} starts no value")

    def skip_block(self) -> bool:
        if (tag := self.data[self.position]) == BLOCK:
            self.position += 2 + self.data[self.position + 1]
        elif tag == LONG_BLOCK:
            self.position += 5 + _INT.unpack_from(self.data, self.position + 1)[0]
        return tag in (BLOCK, LONG_BLOCK)

    def _object(self, depth: int) -> JavaObject:
        described = self._class(depth)
        item = JavaObject(described.name, fields := {}, [])  # type: ignore[var-annotated]
        self.handles.append(item)
        for layout in described.layouts:
            if layout.number_names:
                numbers = layout.numbers.unpack_from(self.data, self.position)
                fields.update(zip(layout.number_names, numbers, strict=True))
                self.position += layout.numbers.size
            for name in layout.object_names:
                fields[name] = self.value(depth)
            if layout.has_contents:
                item.contents += self._contents(depth)
        return item

    def _contents(self, depth: int) -> list[Any]:
        values = []
        while (tag := self.data[self.position]) != END:
            if tag < BLOCK or not self.skip_block():
                values.append(self.value(depth))
        self.position += 1
        return values

    def _array(self, depth: int) -> Any:
        dtype, count = _DTYPES.get(self._class(depth).name), self._number(_INT)
        if dtype is None:
            values = self._keep([])
            values += [self.value(depth) for _ in range(count)]
            return values
        numbers = np.frombuffer(self.data, dtype, count, self.position)
        self.position += numbers.nbytes
        return self._keep(numbers)

    def _class(self, depth: int) -> _Class:
        if not isinstance(described := self.value(depth), _Class):
            raise ValueError(f"byte {self.position} should end a class")
        return described

    def _description(self, depth: int) -> _Class:
        described = self._keep(_Class(self._text().rpartition(".")[2], []))
        self.position += 8  # its version
        flags, letters, number_names, object_names = self._number(_BYTE), ">", [], []
        for _ in range(self._number(_SHORT)):
            code, name = chr(self._number(_BYTE)), self._text()
            if code in PRIMITIVES:
                letters += PRIMITIVES[code]
                number_names.append(name)
            else:
                self.value(depth)  # its type
                object_names.append(name)
        self._contents(depth)
        parent = self.value(depth)
        # An Externalizable object writes itself once, and not once for each ancestor.
        inherited = parent.layouts if isinstance(parent, _Class) and flags & SERIALIZABLE else []
        if len(inherited) > _MAX_ANCESTORS:
            raise ValueError(f"a class has over {_MAX_ANCESTORS} ancestors")
        has_contents = bool(flags & (WRITES_ITSELF | EXTERNALIZABLE))
        own = _Layout(struct.Struct(letters), number_names, object_names, has_contents)
        described.layouts = [*inherited, own]
        return described

    def _keep(self, value: Any) -> Any:
        self.handles.append(value)
        return value

    def _number(self, form: struct.Struct) -> int:
        self.position += form.size
        return form.unpack_from(self.data, self.position - form.size)[0]

    def _text(self, length: struct.Struct = _SHORT) -> str:
        size = self._number(length)
        if self.position + size > len(self.data):
            raise IndexError
        raw = self.data[self.position : self.position + size]
        self.position += size
        if raw.isascii():
            return raw.decode()
        # Java's UTF-8 spells NUL in two bytes, and each half of a surrogate pair in three.
        halves = raw.replace(b"\xc0\x80", b"\0").decode(errors="surrogatepass")
        return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
