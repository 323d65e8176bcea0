"""One spelling for the URLs of the same page."""

import re
import string
from urllib.parse import quote, urlsplit

_TRACKING = re.compile(
    r"utm_\w+|gclid|gclsrc|dclid|gbraid|wbraid|fbclid|msclkid|yclid|twclid|igshid|mc_cid|mc_eid|mkt_tok|_ga|_gl|_hsenc"
    r"|_hsmi|ref_src|phpsessid|jsessionid|aspsessionid\w*|cfid|cftoken",
    re.IGNORECASE,
)
_INDEX_PAGE = re.compile(r"(index|default)\.(s?html?|php|aspx?|jsp)")
_HOST = re.compile(r"[\w-]+(\.[\w-]+)+|\[[0-9a-f:.]+\]")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_LONGEST_HOST = 253


def canonical_url(url: str | None) -> str | None:
    """Host, path and query. None for what is not a web address, such as a placeholder."""
    url = (url or "").strip()
    try:
        parts = urlsplit(url if re.match(r"([a-zA-Z]+:)?//", url) else f"//{url}")
        port = "" if parts.port in (None, 80, 443) else f":{parts.port}"
    except ValueError:
        return None
    host = canonical_host(parts.hostname or "")
    if host is None or parts.scheme not in ("", "http", "https", "ftp") or (parts.username and not parts.scheme):
        return None
    fields = [field for field in _escaped(parts.query).split("&") if field and not _TRACKING.fullmatch(_key(field))]
    query = "?" + "&".join(sorted(fields, key=_key)) if fields else ""
    # In a single-page application such a fragment names the page.
    route = f"#{parts.fragment}" if parts.fragment.startswith(("!", "/")) and parts.fragment.strip("!/") else ""
    return f"{host}{port}{_path(parts.path)}{query}{route}"


def canonical_host(host: str) -> str | None:
    if len(host) > _LONGEST_HOST:
        return None
    host = f"[{host}]" if ":" in host else host.rstrip(".")
    try:
        host = (host if host.isascii() else host.encode("idna").decode()).lower()
    except UnicodeError:
        return None
    return re.sub(r"^www\.(?=.*\.)", "", host) if _HOST.fullmatch(host) else None


def host_of(canonical: str) -> str:
    return re.sub(r":\d+$", "", re.split(r"[/?#]", canonical, maxsplit=1)[0])


def _key(field: str) -> str:
    return field.partition("=")[0]


def _escaped(text: str) -> str:
    def tidy(escape: re.Match[str]) -> str:
        character = chr(int(escape[1], 16))
        return character if character in _UNRESERVED else escape[0].upper()

    return re.sub(r"%([0-9a-fA-F]{2})", tidy, quote(text, safe="%/:?@!$&'()*+,;=")) if text else text


def _path(path: str) -> str:
    segments: list[str] = []
    for segment in re.sub(r"(?i);jsessionid=[^/]*", "", _escaped(path)).split("/"):
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    if segments and _INDEX_PAGE.fullmatch(segments[-1]):
        segments.pop()
    return "".join(f"/{segment}" for segment in segments)
