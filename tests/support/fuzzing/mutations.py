"""Changes to a file, or to something that is packed in it."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

LARGEST = 300_000
"""About the most that a change adds. Work that grows with the square of it runs past the cap on time."""
NUMBERS = [
    *b"0 -1 1 2 255 256 65535 65536 1000000 999999999 2147483647 2147483648 -2147483649 4294967296".split(),
    *b"9223372036854775807 18446744073709551616 1e308 1e999 -0.0 0.0000001 1.5 NaN ffffffff".split(),
    *(b"", b"9" * 40, b"9" * 5000, "²".encode(), "٣".encode()),
]
SIGNS = [
    *(bytes([each]) for each in b"\0\x01\x02\x03\x1b\x7f\x80\xff\t\r\n \"'\\/<>&{}[](),;:=|*#%$?@.-_"),
    *(each.encode(errors="surrogatepass") for each in "\ufeff\u2028\x85\xa0İß²é水😀\u0301\ud800"),
    *rb"\ud800 \udfff \u0000 &#0; &#xD800; &#99999999999; &amp; <!-- <![CDATA[ %00 %ff xn-- =?utf-8?b? //[".split(),
    *(b"\r\n\r\n", b"\xff\xfe", b"\x1f\x8b\x08"),
]
ENCODINGS = b"utf-16 utf-32 utf-7 gbk shift_jis iso-2022-jp cp037 idna punycode rot13 hex unicode_escape no".split()
VALUES = [
    None,
    True,
    0,
    -1,
    0.5,
    10**400,
    float("nan"),
    "",
    " ",
    "a",
    "\ud800",
    "[",
    "[]",
    "{1: 2}",
    "[(1, 2)]",
    [],
    {},
]
VALUES += [[[]], [{}], [None], [1, "a"], {"": None}, {"type": []}, {"text": [1]}, {"role": "user"}, '[{"role": 1}]']
_TOKEN = re.compile(rb"<[^<>]{1,200}>|\\?\w+|\s+|.", re.DOTALL)
_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?")
_VALUE = re.compile(rb'(?<==")[^"]*|(?<=>)[^<>]+|(?<=: )[^\r\n]+|(?<=[,|])[^,|\n]+')
_ELEMENT = re.compile(rb"(?=(<([\w:-]+)[^<>]*+(?<!/)>).{0,2000}?(</\2>))", re.DOTALL)
_BRACKETS = re.compile(rb"(?=(\{\{|\[\[|[{\[(])[^{}\[\]()]{0,500}+(\}\}|\]\]|[}\])]))")


class Packed(NamedTuple):
    """Parts, each of them bytes or packed in its turn, and the function that makes a file of them by name."""

    pack: Callable
    parts: dict


def inside(pack, part):
    return Packed(lambda parts: pack(parts[""]), {"": part})


def built(node):
    return node.pack({name: built(part) for name, part in node.parts.items()}) if isinstance(node, Packed) else node


def mutated(node, chance):
    if isinstance(node, Packed) and chance.random() < 0.88:
        (name,) = chance.choices(list(node.parts), [_size(part) ** 0.7 + 1 for part in node.parts.values()])
        return node._replace(parts=node.parts | {name: mutated(node.parts[name], chance)})
    data = built(node)
    change = chance.choice(_OF_JSON if data[:1] in (b"{", b"[") and data[1:2] != b"\\" else _OF_ANY)
    return change(data, chance) if data else data


def _size(node):
    return sum(map(_size, node.parts.values())) if isinstance(node, Packed) else len(node)


def _found(pattern, data, chance):
    """A match, of those that follow a random place or else of the first."""
    for start in (chance.randrange(len(data)) if len(data) > 20_000 else 0, 0):
        if matches := list(pattern.finditer(data, start, start + 20_000)):
            return chance.choice(matches)
    return None


def _piece(data, chance):
    """The bounds of an element, a line or a few tokens."""
    if chance.random() < 0.35 and (element := _found(_ELEMENT, data, chance)):
        return element.start(), element.end(3)
    start, end = _found(_TOKEN, data, chance).span()
    if chance.random() < 0.2:
        return data.rfind(b"\n", 0, start) + 1, data.find(b"\n", start) + 1 or len(data)
    for _ in range(chance.choice([0, 0, 1, 2, 5, 12])):
        end = token.end() if (token := _TOKEN.match(data, end)) else end
    return start, end


def _times(size, chance):
    return min(chance.choice([2, 2, 3, 9, 30, 98, 150, 400, 1100, LARGEST]), LARGEST // max(size, 1))


def _replacing(pattern, choices):
    def change(data, chance):
        match = _found(pattern, data, chance)
        return data[: match.start()] + chance.choice(choices) + data[match.end() :] if match else _bytes(data, chance)

    return change


def _bytes(data, chance):
    at = chance.randrange(len(data))
    new = chance.choice([chance.randbytes(1), bytes([data[at] ^ 1 << chance.randrange(8)]), b"\xff" * 4, b"\0" * 4])
    return data[:at] + new + data[at + len(new) :]


def _cut(data, chance):
    return data[: chance.randrange(len(data))]


def _sign(data, chance):
    at, sign = chance.choice(_piece(data, chance)), chance.choice(SIGNS)
    return data[:at] + sign * chance.choice([1, 1, 1, _times(len(sign), chance)]) + data[at:]


def _remove(data, chance):
    start, end = _piece(data, chance)
    return data[:start] + data[end:]


def _copy(data, chance):
    (start, end), (first, last) = _piece(data, chance), _piece(data, chance)
    return data[:start] + data[first:last] + data[chance.choice([start, end]) :]


def _repeat(data, chance):
    start, end = _piece(data, chance)
    return data[:start] + data[start:end] * _times(end - start, chance) + data[end:]


def _count_up(data, chance):
    """Repeats whose numbers differ, as ids, columns and places on a page do."""
    start, end = _piece(data, chance)
    piece, step = data[start:end], chance.choice([1, 7])
    copies = (re.sub(rb"\d+", b"%d" % (n * step), piece) for n in range(_times(len(piece) * 2, chance)))
    return data[:start] + b"".join(copies) + data[start:]


def _nest(data, chance):
    match = _found(_ELEMENT, data, chance) or _found(_BRACKETS, data, chance)
    if match is None:
        return _repeat(data, chance)
    start, middle, end = match.start(), match.end(1), match.end(match.re.groups)
    opening, closing = match[1], match[match.re.groups]
    if chance.random() < 0.5:  # With what it holds first, such as a name or its first child.
        middle = min(end - len(closing), (_TOKEN.match(data, middle) or match).end() + chance.randrange(2))
        opening = data[start:middle]
    times = _times(len(opening + closing), chance)
    return data[:start] + opening * times + data[start:end] + closing * times + data[end:]


def _recode(data, chance):
    return data.decode(errors="replace").encode(chance.choice(["utf-16", "utf-16-be", "utf-32", "gb18030"]))


def _reshape(data, chance):
    """Still JSON, but with a value of another kind, or one from elsewhere in it."""
    start, end = 0, len(data)
    if data.startswith(b'{"') and data.endswith(b"}\n"):
        start = data.rfind(b"\n", 0, chance.randrange(len(data))) + 1
        end = data.find(b"\n", start)
    try:
        root = [json.loads(data[start:end])]
        places = [(root, 0)]
        for holder, key in places:
            if isinstance(value := holder[key], dict | list):
                places += [(value, each) for each in (value if isinstance(value, dict) else range(len(value)))]
        (holder, key), (other, its_key) = chance.choice(places), chance.choice(places)
        old, foreign = holder[key], json.loads(json.dumps(other[its_key]))
        if isinstance(holder, dict) and isinstance(its_key, str) and chance.random() < 0.25:
            holder[its_key] = holder.pop(key)
        else:
            holder[key] = chance.choice([*chance.sample(VALUES, 5), foreign, [old], json.dumps(old), repr(old)])
        return data[:start] + json.dumps(root[0]).encode() + data[end:]
    except (ValueError, RecursionError):
        return _copy(data, chance)


_OF_ANY = [_bytes, _cut, _recode, _count_up, _replacing(re.compile(rb"(?i)utf-8|latin-1|gzip|base64"), ENCODINGS)]
_OF_ANY += [_bytes, _nest, _sign, _replacing(_VALUE, NUMBERS + SIGNS)] * 2
_OF_ANY += [_remove, _copy, _repeat, _replacing(_NUMBER, NUMBERS)] * 4
_OF_JSON = _OF_ANY + [_reshape] * len(_OF_ANY)
