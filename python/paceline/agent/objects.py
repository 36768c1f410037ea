"""Looks at the script's objects without running any of their code.

`getattr`, `vars`, `isinstance`, `hash`, `==` and `str` can all run it, so the agent uses these instead.
"""

from __future__ import annotations

import types
import weakref
from typing import Any, Callable, Generic, TypeVar

_Value = TypeVar("_Value")
_bases_of = vars(type)["__mro__"].__get__
_members_of = vars(type)["__dict__"].__get__
_NATIVE_FIELDS = (types.GetSetDescriptorType, types.MemberDescriptorType)
_PLAIN_TYPES = (str, bytes, int, float, bool, type(None))


def is_a(value: object, kind: type) -> bool:
    return type.__subclasscheck__(kind, type(value))


def defining_class(kind: type, name: str) -> type | None:
    return next((base for base in _bases_of(kind) if name in _members_of(base)), None)


def class_member(kind: type, name: str) -> Any:
    """As the class stores it, or None."""
    for base in _bases_of(kind):
        if name in (members := _members_of(base)):
            return members[name]
    return None


def attribute_reader(value: object) -> Callable[[object], Any]:
    """A quick `attributes_of` for this value, which does not hold it."""
    field = class_member(type(value), "__dict__")
    return field.__get__ if type(field) in _NATIVE_FIELDS else lambda _value: {}


def attributes_of(value: object) -> dict[str, Any]:
    attributes = attribute_reader(value)(value)
    return attributes if type(attributes) is dict else {}


def full_name_of(kind: type) -> str:
    return type.__repr__(kind)[len("<class '") : -len("'>")]


def text_of(error: BaseException) -> str:
    arguments = vars(BaseException)["args"].__get__(error)
    plain = [argument for argument in arguments if type(argument) in _PLAIN_TYPES]
    is_native = type(class_member(type(error), "__str__")) is types.WrapperDescriptorType
    return str(error) if is_native and len(plain) == len(arguments) else " ".join(map(str, plain))


class IdentityMap(Generic[_Value]):
    """Keeps no key alive, and never hashes or compares one."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], _Value]] = {}

    def get(self, key: object) -> _Value | None:
        entry = self._entries.get(id(key))
        return entry[1] if entry is not None and entry[0]() is key else None

    def put(self, key: object, value: _Value) -> _Value:
        self._entries = {number: entry for number, entry in self._entries.items() if entry[0]() is not None}
        self._entries[id(key)] = (weakref.ref(key), value)
        return value

    def alive(self) -> list[Any]:
        keys = [reference() for reference, _ in list(self._entries.values())]
        return [key for key in keys if key is not None]
