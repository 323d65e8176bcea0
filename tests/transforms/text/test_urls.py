import pyarrow as pa
import pytest

from calve.transforms.stages.url_lists import url_lists
from calve.transforms.text.urls import canonical_url


@pytest.mark.parametrize(
    ("canonical", "spellings"),
    [
        ("example.com", ["http://example.com", "HTTPS://WWW.Example.COM.:443/index.html#top", " example.com/ "]),
        ("example.com/a/~b", ["//example.com/x/../a//./%7eb/", "http://me:pw@example.com/a/~b;jsessionid=1?utm_x=2"]),
        ("example.com/p?a=2&a=1&b", ["http://example.com/p?b&a=2&fbclid=9&a=1&"]),
        ("xn--bcher-kva.de/%C3%A9%20", ["http://Bücher.de/é%20", "http://xn--bcher-kva.de/%c3%a9%20"]),
        ("example.com:8080/A%2Fb#!/page", ["example.com:8080/A%2fb#!/page"]),
        (None, [None, "", "N/A", "unknown", "mailto:a@example.com", "http://[", "http://a.b:x", "file:///a.txt"]),
    ],
)
def test_canonical_urls(canonical, spellings):
    assert {canonical_url(url) for url in spellings} == {canonical}


def listed(urls, /, **lists):
    found = pa.table(url_lists(pa.table({"id": list(map(str, urls)), "url": urls}), **lists))
    return {row.pop("id"): tuple(row.values()) for row in found.to_pylist()}


def test_domains_cover_their_subdomains_in_the_usual_list_formats():
    domains = ["bad.com", "0.0.0.0 ads.net", "*.Wild.org", "https://www.site.io/", "bücher.de # books"]
    hosts = ["a.b.bad.com:81", "www.ads.net", "x.wild.org", "site.io", "bücher.de", "notbad.com", "bad.com.au"]
    found = listed([None, *(f"http://{host}/bad.com" for host in hosts)], domains=domains)
    expected = ["bad.com", "ads.net", "wild.org", "site.io", "xn--bcher-kva.de", None, None]
    assert [row[0] for row in found.values()] == expected


def test_urls_words_and_fragments():
    lists = {"urls": ["a.com/page"], "words": ["Spam"], "soft_words": ["win", "big"], "fragments": ["free-money"]}
    urls = ["https://a.com/page/", "http://a.com/SPAM/win-big-win", "http://a.com/spamfree_moneys", "junk"]
    assert list(listed(urls, **lists).values()) == [
        (None, True, 0, 0, False),
        (None, False, 1, 2, False),
        (None, False, 0, 0, True),
        (None, False, 0, 0, False),
    ]
