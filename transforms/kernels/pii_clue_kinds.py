"""The kinds of clue that pii_clues finds. They stand apart so that planning a job does not import numba."""

AT = 0
"""An @ with something on both sides."""
NUMBER = 1
"""Six digits or more with short gaps between them, or four with three dots."""
COLONS = 2
"""Hexadecimal digits with two colons in a row, or five in all."""
TOKEN = 3
"""Sixteen or more ASCII letters, digits, - and _, with a digit or a capital among them."""
SETTING = 4
"""A : or = after a name that ends as key, token, secret or password does."""
ARMOR = 5
"""The dashes that open a PEM block."""
WORD = 6
"""One of the words that the caller gives, in any case, but with a capital if it is given with one. Of a phrase, only
the first word and the next letter are compared. A capital after a small letter starts a new word."""
DISGUISE = 7
"""An encoded, invisible or spelled-out character, a line end in what may be a value, or a number stuck to a word."""
