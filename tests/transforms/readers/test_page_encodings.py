import gzip
from html import unescape

import pyarrow as pa
import pytest
from source_files import outcomes, response, warc_record

from calve.transforms.stages.normalize import normalize

FRENCH = "Le garçon a dit : « déjà l’été », et ça coûte 5 €."
RUSSIAN = "Утром над рекой стоял густой туман, и рыбаки долго не могли найти свою лодку у старого моста."
POLISH = "Wczoraj późnym wieczorem mały chłopiec znalazł żółtą łódź, która leżała na łące pośród świeżych ziół."
GREEK = "Το πρωί η ομίχλη σκέπαζε το ποτάμι και οι ψαράδες δεν μπορούσαν να βρουν τη βάρκα τους κοντά στη γέφυρα."
JAPANESE = "朝、川の上には濃い霧がかかっていて、漁師たちは古い橋のそばで自分の船を見つけられませんでした。"
CHINESE = "早上河面上有很大的雾，渔民们在那座老桥旁边找了很长时间，也没有找到他们自己的小船。"
KOREAN = "아침에 강 위에는 짙은 안개가 끼어 있어서 어부들은 오래된 다리 옆에서 자기 배를 찾을 수 없었습니다."


def decode_html(data, charset=None, url="https://example.org/"):
    media_type = f"text/html; charset={charset}" if charset else "text/html"
    (text,) = outcomes(warc_record(response(data, media_type=media_type), url=url))
    return text


def page(text, head=""):
    return f"<html><head>{head}</head><body><p>{text}</p></body></html>"


@pytest.mark.parametrize("codec", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_bom_beats_every_declaration(codec):
    html = page(RUSSIAN, '<meta charset="koi8-r">')
    assert decode_html(f"\ufeff{html}".encode(codec), "windows-1251") == html


def test_the_header_beats_the_page():
    html = page(RUSSIAN, '<meta charset="koi8-r">')
    assert decode_html(html.encode("cp1251"), "Windows-1251") == html


@pytest.mark.parametrize(
    "head",
    [
        "<meta charset=iso-8859-5>",
        "<META HTTP-EQUIV='Content-Type' CONTENT='text/html; CHARSET = ISO_8859-5'>",
        '<!-- <meta charset="koi8-r"> --><meta charset="iso-8859-5">',
    ],
)
def test_the_page_beats_detection(head):
    html = page("ж", head)
    assert decode_html(html.encode("iso8859-5")) == html


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-1", "cp1252", FRENCH),
        ("gb2312", "gbk", "朱镕基"),
        ("Shift_JIS", "cp932", "①髙"),
        ("euc-kr", "cp949", "똠"),
    ],
)
def test_labels_mean_what_they_do_in_a_browser(label, codec, text):
    assert decode_html(page(text).encode(codec), label) == page(text)


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        *((FRENCH, "cp1252"), ("Café", "cp1252"), (POLISH, "cp1250"), (POLISH, "iso8859-2"), (GREEK, "cp1253")),
        *((RUSSIAN, codec) for codec in ("cp1251", "koi8-r")),
        *((JAPANESE, codec) for codec in ("cp932", "euc_jp")),
        *((CHINESE, "gbk"), (KOREAN, "cp949")),
    ],
)
def test_detection_where_nothing_is_declared(text, codec):
    assert decode_html(page(text).encode(codec)) == page(text)


def test_normalize_repairs_utf8_under_a_false_label():
    batch = pa.table({"text": [decode_html(page(FRENCH).encode(), "iso-8859-1")], "text_format": ["html"]})
    assert normalize(batch)["text"].to_pylist() == [page(FRENCH)]


def test_damage_to_utf8_costs_only_the_damaged_character():
    assert decode_html(RUSSIAN.encode() + b"\xff!", "utf-8") == RUSSIAN + "\ufffd!"


@pytest.mark.parametrize("label", ["utf-7", "base64", "rot13", "unicode_escape", "idna", "", "\0", "x" * 999])
def test_codecs_that_are_not_for_pages_are_ignored(label):
    assert decode_html(b"+ADw- \\x41 caf\xe9 noir", label) == "+ADw- \\x41 café noir"


def test_real_pages_in_old_encodings(real_data):
    texts = {
        path.name: decode_html(gzip.decompress(path.read_bytes()))
        for path in (real_data / "html" / "legacy-encodings").iterdir()
    }
    assert "新华网" in texts["archive.org.he.xinhuanet.com.25340717.html.gz"]
    assert "L’état de l’économie" in unescape(texts["archive.org-travaillent.html.gz"])
    german = [text for name, text in texts.items() if ".de" in name]
    assert german and all("ü" in unescape(text) for text in german)
    assert max(text.count("\ufffd") for text in texts.values()) < 5
