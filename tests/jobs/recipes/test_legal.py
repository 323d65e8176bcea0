"""The `legal` recipe keeps every word of the law, and drops only true copies."""

import base64
import random

import pytest
from helpers import prose

KEPT = "SELECT source_id, text FROM documents WHERE is_valid"


def run(project, records, name="a"):
    project.records(f"data/{name}.jsonl", records)
    project.corpus.run("legal", inputs="data", workers=1)
    return dict(project.rows(KEPT))


def named(texts):
    return [{"id": name, "text": text} for name, text in texts.items()]


@pytest.mark.slow
def test_what_recurs_stays_and_more_documents_change_none(project):
    def opinion(n):
        holding = ("The judgment of the court below is affirmed.", "We reverse, and send the case back for trial.")
        return f"NOT FOR PUBLICATION\n{prose(n)}\n{holding[n % 2]}\nIt is so ordered."

    first, second = ({str(n): opinion(n) for n in numbers} for numbers in (range(3), range(3, 20)))
    assert run(project, named(first)) == first
    assert run(project, named(second), "b") == first | second


def test_only_a_document_with_the_survivors_wording_is_dropped(project):
    form = f"{prose(1, 20)}\nThe motion of Ames for $1,500 by 1 May is granted.\n{prose(2, 20)}"
    changes = {"Ames": "Boyd", "1,500": "1.500", "$": "£", "1 May": "2 May", "is granted": "is not granted"}
    texts = {"form": form} | {new: form.replace(old, new) for old, new in changes.items()}
    copy = form.replace(". ", ".  ").replace("\n", "\r\n") + "\r\n\r\nDownloaded from https://law.example/1"
    records = [*(each | {"date": "2020-01-02"} for each in named(texts)), {"id": "copy", "text": copy}]
    assert run(project, records) == texts
    query = "SELECT count(DISTINCT near_cluster), min(near_cluster_size), list(DISTINCT revision_order) FROM documents"
    assert project.rows(f"{query} WHERE is_valid") == [(1, 7, ["unknown"])]


@pytest.mark.slow
def test_revisions_all_stay_and_their_order_is_given_only_when_it_is_sure(project):
    dates = {
        "earlier latest": [{"as_of": "2019-01-01"}, {"as_of": "March 3rd, 2024"}],
        "earlier earlier latest": [{"date_filed": "2020-01-01", "dateModified": year} for year in (2020, 2021, 2022)],
        "earlier unknown unknown": [{"date": "2001"}, {"date": "2024"}, {"date": "2024-03-01"}],
        "unknown unknown": [{"date": "2019-01-01"}, {"date": "03/04/2024"}],
        "unknown  unknown": [{"modified": "2025-01-01"}, {"filed": "2024-01-01"}],
        "only": [{}],
    }
    records = [
        {"id": f"{n}.{version}", "text": f"{prose(n, 30)} File within {version} days.", **fields}
        for n, versions in enumerate(dates.values())
        for version, fields in enumerate(versions)
    ]
    assert len(run(project, records)) == len(records)
    assert project.values("SELECT revision_order FROM documents ORDER BY source_id") == " ".join(dates).split()


@pytest.mark.slow
def test_short_rulings_and_tables_of_figures_are_law(project):
    blob = base64.b32encode(random.Random(0).randbytes(3000)).decode()
    law = {
        "ruling": "Affirmed.",
        "repeal": "§ 12. Repealed.",
        "tariff": "Duty\n" + "\n".join(f"{n} {n * 7} {n * 9}" for n in range(50)),
        "link": "See https://www.supremecourt.gov/opinions/19pdf/17-1618_hfci.pdf",
        "picture": f"The motion is denied.\n{blob}",
        "amharic": "የሰው፡ልጅ፡ሁሉ፡ሲወለድ፡ነጻና፡በክብርና፡በመብትም፡እኩልነት፡ያለው፡ነው።",
    }
    assert run(project, named(law | {"blob": blob, "signs": "\ufffd\ufffd ... --", "figures": "12 34"})) == law


@pytest.mark.slow
def test_a_web_page_keeps_its_caption_footnotes_and_repeated_clauses(project):
    clause = prose(3, 2)
    page = f"""<!DOCTYPE html><html><body><nav><a href="/">Home</a></nav><div class="caption">Ames v. Boyd</div>
        <main><p>{clause}</p><p>{prose(4)}</p><p>{clause}</p><p class="signature">Judge Cole</p></main>
        <aside><p>We do not reach the fee.</p></aside></body></html>"""
    expected = ["Ames v. Boyd", clause, prose(4), clause, "Judge Cole", "We do not reach the fee."]
    assert run(project, named({"page": page}))["page"].split("\n") == expected
