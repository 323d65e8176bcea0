"""What is plainly a printer's or a publisher's line goes, and what only looks like one stays."""

import pyarrow as pa
import pytest
from helpers import prose

from calve.transforms.stages.boilerplate import boilerplate
from calve.transforms.text.boilerplate import boilerplate_lines

BODY = "\n".join(prose(n, 2) for n in range(10))


def cut(text):
    lines = text.split("\n")
    return [(kind, lines[at]) for at, kind in boilerplate_lines(lines).items()]


def paged(label, pages=3, start=str):
    return "".join(f"{start(prose(n, 4))}\n\n{label.format(n)}\n\n" for n in range(1, pages + 1))


@pytest.mark.parametrize(
    ("label", "pages", "start"),
    [("Page {} of 9", 2, str), ("Seite {} von 3", 3, str), ("- {} -", 3, str.lower), ("  Page {}", 12, str)],
)
def test_page_numbers_go(label, pages, start):
    assert cut(paged(label, pages, start)) == [("page_number", label.format(n + 1)) for n in range(pages)]


@pytest.mark.parametrize(("top", "head"), [("", ""), ("Filed today.\n", "Ames v. Boyd\n")])
def test_page_numbers_at_the_heads_of_pages_go(top, head):
    text = top + "".join(f"{head}Page {n} of 3\n{prose(n, 4)}\n" for n in (1, 2, 3))
    assert cut(text) == [("page_number", f"Page {n} of 3") for n in (1, 2, 3)]


@pytest.mark.parametrize(
    "label",
    ["Case 1:20-cv-7 Document 5 Filed 01/02/20 Page {0} of 3 PageID #: 4{0}", "Source: AMES INC, 10-K, 3/4/2019"],
)
def test_a_running_header_is_left_once(label):
    assert cut(paged(label)) == [("running_header", label.format(n)) for n in (2, 3)]


@pytest.mark.parametrize(
    "notice",
    [
        "This copy is not an official record. All rights reserved.",
        "Downloaded from https://law.example/12 on 3 May 2020",
        "End of Document © 2021 Thomson Reuters. No claim to original U.S. Government Works.",
        "Copyright 2020 Example Law Library\nThis online version is unofficial and may be out of date.",
    ],
)
def test_a_publishers_notice_goes_from_either_end_but_not_where_it_is_quoted(notice):
    found = [("publisher_notice", line) for line in notice.split("\n")]
    assert cut(f"Ames v. Boyd\n{notice}\n{BODY}") == cut(f"{BODY}\nAFFIRMED\n{notice}") == found
    assert cut(f"{BODY}\n{notice}\n{BODY}") == cut(f"{BODY}\nThe footer read:\n\n{notice}") == []


@pytest.mark.parametrize("bar", ["[Previous](a.md) | [Up](/) | [Next](c.md)", "« Previous | Next »", "Back to top"])
def test_navigation_goes(bar):
    assert cut(f"{BODY}\n{bar}\n{BODY}") == [("navigation", bar)]


@pytest.mark.parametrize(
    "text",
    [
        paged("{}", 20, str.lower),
        "".join(f"- {n} -\n{prose(n, 4 + n % 4 * n)}\n" for n in range(1, 13)),
        paged("Page {}", 4),
        "The exhibit is faulted as follows.\n" + "".join(f"Page {n} of 3\n{prose(n, 4)}\n" for n in (1, 2, 3)),
        f"{BODY}\nIt said\n\nBack to top\n\nand no more.",
        f"{BODY}\nAt the foot of the screen stood only the words\n\nBack to top\n\n(Exhibit 4).",
        paged("Strike the second sentence on page {}", 12),
        paged("The seal is missing from page {} of 12.", 12),
        paged("Ames has read and accepts page {} of 3"),
        f"{BODY}\nThis page is not an official part of the Lease.",
        f"{BODY}\nThis text is not the official text, and rent is due on 5 May.",
        f"{BODY}\n[3] Ames, Annual Report.\nDownloaded from https://ames.example/3 on 3 May 2020",
        f"{BODY}\nThe buttons read:\nPrevious | Next\nShe scrolled\nback to top\n{BODY}",
        paged("Source: AMES INC, 10-K, 3/4/2019") + "We affirm.",
        paged("It is so ordered.", 12),
        "Errata\nPage 1 of 9\nFor ten read two.\nPage 2 of 9\nFor may read shall.",
        f"{BODY}\nExhibit C\n© 2010 Ames Inc. All rights reserved.",
        f"{BODY}\nThis copy is not official unless it bears the seal.",
        f"{BODY}\nThis version is an unofficial translation.",
        f"{BODY}\nThis file was downloaded from the server on 3 May.",
        f"{BODY}\nThis copy is not an official record. The appeal is dismissed.",
        f"This opinion is subject to revision before publication.\n{BODY}",
        "[Home](/) > [Title 4](/4) > [Next](/5)\n[Ames v. Boyd](/a)\nNext\n| Previous | Next | Rate |\n______\n* * *",
        "| Previous | Next |\n| 5% | 6% |",
    ],
    ids=range(24),
)
def test_what_may_be_the_authors_stays(text):
    assert cut(text) == []


def test_the_stage_changes_nothing_else_and_leaves_code_alone():
    def result(text, text_format=None):
        batch = pa.table({"text": pa.array([text], pa.string()), "text_format": [text_format]})
        return {name: value for name, value in pa.table(boilerplate(batch)).to_pylist()[0].items() if value is not None}

    assert result(" A \r\n\r\nBack to top\r\nB\n") == {"text": " A \r\n\r\nB\n", "boilerplate_lines": 1}
    assert result("Back to top\n") == {"filter_reason": "only_boilerplate", "boilerplate_lines": 1}
    assert result("Back to top", "code") == result("") == result(None) == {"boilerplate_lines": 0}
