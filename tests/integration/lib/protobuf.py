# SPDX-License-Identifier: Apache-2.0
"""As much of protobuf as the tests need, since the test hosts have no library for it."""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varint(first, rest):
    return first if first < 128 else first & 127 | read_varint(next(rest), rest) << 7


class Type:
    """A message's definition. Each field is NAME=(NUMBER, KIND), where KIND is int, str, bytes, a Type, or one of
    those in a list if the field repeats."""

    def __init__(self, **fields):
        self.fields = fields

    def encode(self, values):
        """Takes a dict by field name. Bytes pass as they are, so that a test can send what is malformed."""
        if isinstance(values, bytes):
            return values
        result = b""
        for name, given in values.items():
            number, kind = self.fields[name]
            kind, items = (kind[0], given) if isinstance(kind, list) else (kind, [given])
            for value in items:
                if kind is int:
                    result += varint(number << 3) + varint(value)
                    continue
                if not isinstance(value, bytes):
                    value = kind.encode(value) if isinstance(kind, Type) else str(value).encode()
                result += varint(number << 3 | 2) + varint(len(value)) + value
        return result

    def decode(self, data):
        names = {number: name for name, (number, _) in self.fields.items()}
        present = {}
        stream = iter(data)
        for first in stream:
            tag = read_varint(first, stream)
            size = 8 if tag & 7 == 1 else read_varint(next(stream), stream)
            value = size if tag & 7 == 0 else bytes(next(stream) for _ in range(size))
            present.setdefault(names.get(tag >> 3, tag >> 3), []).append(value)
        return Message(self, present)


class Message:
    """A decoded message, with its fields as attributes. One that is absent reads as its default.

    `present` has what was on the wire, by name, or by number where the definition has no such field.
    """

    def __init__(self, definition, present):
        self.definition, self.present = definition, present

    def __getattr__(self, name):
        kind = self.definition.fields[name][1]
        if isinstance(kind, list):
            return [convert(kind[0], value) for value in self.present.get(name, [])]
        return convert(kind, self.present.get(name, [0 if kind is int else b""])[-1])

    def paths(self):
        """The fields that are present at any depth, such as "memory.usage"."""
        found = set(map(str, self.present))
        for name in self.present.keys() & self.definition.fields.keys():
            value = getattr(self, name)
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, Message):
                    found |= {f"{name}.{path}" for path in child.paths()}
        return found


def convert(kind, value):
    if isinstance(kind, Type):
        return kind.decode(value)
    return value.decode() if kind is str else value


EMPTY = Type()
MAP = [Type(key=(1, str), value=(2, str))]


def entries(mapping):
    """A dict as the value of a MAP field."""
    return [{"key": key, "value": value} for key, value in mapping.items()]
