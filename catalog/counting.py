"""Counts in messages, with the noun in the right number."""

import re

_PLURAL = re.compile(r"^((?:[\w-]+ ){0,2}?[\w-]+?)(ies|(?<=ch|sh|ss)es|(?<![aisu])s)\b")


def amount(count: int, things: str, *, kind: str = "") -> str:
    """`things` has its plural noun among its first three words, as in "empty files" or "texts from the field 'a'".

    `kind` goes before it unchanged, for a name such as "mds" that only looks like a plural.
    """
    if count == 1:
        things = _PLURAL.sub(lambda found: found[1] + "y" * (found[2] == "ies"), things)
    return " ".join(filter(None, [f"{count:,}", kind, things]))
