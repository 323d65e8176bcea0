"""Decodes a web page as a browser would."""

from w3lib.encoding import html_to_unicode


def page_text(data: bytes, content_type: str | None = None, url: str | None = None) -> str:
    if data[-5:].lower() == b"<meta":  # The library panics at a page that is cut off just there.
        return html_to_unicode(content_type, data + b" ", url=url)[1].removesuffix(" ")
    return html_to_unicode(content_type, data, url=url)[1]
