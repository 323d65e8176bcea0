"""What UTF-8 looks like when it was read in another encoding."""


def trailing_bytes(*encodings: str) -> str:
    """A character class of how the later bytes of a UTF-8 sequence read in these encodings."""
    return "[" + "".join(bytes(range(0x80, 0xC0)).decode(encoding, "ignore") for encoding in encodings) + "]"


WESTERN = trailing_bytes("latin-1", "cp1252")
