"""How much of a contract comes back from the PDF and DOCX files that LibreOffice makes of it."""

import argparse
import gzip
import os
import re
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

import pyarrow as pa
from common import machine, print_table

from calve.transforms.readers.docx import docx_text
from calve.transforms.readers.pdf import pdf_text
from calve.transforms.readers.problems import Limits
from calve.transforms.stages.normalize import normalize

MARK = "Quillfeather"  # In every header, and in no contract.
PAGE = '<text:page-number text:select-page="current"/>'


@dataclass(frozen=True)
class Layout:
    header: str
    footer: str
    paragraph: str = 'fo:margin-bottom="0.25cm"'
    columns: int = 1
    even_header: str = ""


LAYOUTS = {
    "Page N of M": Layout(f"{MARK} Holdings - Confidential", f"Page {PAGE} of <text:page-count/>"),
    "Justified, with indents": Layout(MARK, f"- {PAGE} -", 'fo:text-align="justify" fo:text-indent="1cm"'),
    "Facing pages": Layout(f"{MARK} Agreement {PAGE}", "Execution copy", even_header=f"{PAGE} {MARK} Holdings"),
    "Double-spaced": Layout(f"{MARK}<text:line-break/>Draft of 3 May", PAGE, 'fo:line-height="200%"'),
    "Two columns": Layout(f"{MARK} Holdings", PAGE, columns=2),
}


def flat_odt(paragraphs: Sequence[str], layout: Layout) -> str:
    spaces = {"office": "office", "style": "style", "text": "text", "fo": "xsl-fo-compatible"}
    names = " ".join(f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for key, name in spaces.items())
    body = "".join(f'<text:p text:style-name="Body">{escape(paragraph)}</text:p>' for paragraph in paragraphs)
    parts = {"header": layout.header, "header-left": layout.even_header, "footer": layout.footer}
    furniture = "".join(f"<style:{k}><text:p>{text}</text:p></style:{k}>" for k, text in parts.items() if text)
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<office:document {names} office:version="1.3" office:mimetype="application/vnd.oasis.opendocument.text">
<office:styles><style:style style:name="Body" style:family="paragraph">
  <style:paragraph-properties {layout.paragraph}/></style:style></office:styles>
<office:automatic-styles><style:page-layout style:name="Sheet">
  <style:page-layout-properties fo:page-width="21cm" fo:page-height="29.7cm" fo:margin-top="2cm" fo:margin-bottom="2cm"
    fo:margin-left="2cm" fo:margin-right="2cm">
    <style:columns fo:column-count="{layout.columns}" fo:column-gap="1cm"/></style:page-layout-properties>
  <style:header-style><style:header-footer-properties fo:margin-bottom="0.5cm"/></style:header-style>
  <style:footer-style><style:header-footer-properties fo:margin-top="0.5cm"/></style:footer-style>
</style:page-layout></office:automatic-styles>
<office:master-styles><style:master-page style:name="Standard" style:page-layout-name="Sheet">{furniture}
</style:master-page></office:master-styles>
<office:body><office:text>{body}</office:text></office:body></office:document>"""


def convert(sources: Sequence[Path], kind: str, folder: Path) -> None:
    command = ["soffice", f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless", "--convert-to", kind]
    for start in range(0, len(sources), 100):  # LibreOffice ignores arguments past about 250.
        subprocess.run([*command, "--outdir", folder, *sources[start : start + 100]], check=True, capture_output=True)


def in_order(found: Sequence[str], wanted: Sequence[str]) -> int:
    """The length of the longest common subsequence, with a row of the usual table as the bits of one number."""
    places: defaultdict[str, int] = defaultdict(int)
    for place, word in enumerate(wanted):
        places[word] |= 1 << place
    row = ones = (1 << len(wanted)) - 1
    for word in found:
        matches = row & places[word]
        row = ((row + matches) | (row - matches)) & ones
    return len(wanted) - row.bit_count()


def normalized(text: str, text_format: str) -> str:
    result = normalize(pa.table({"text": [text], "text_format": [text_format]}))
    return result["text"][0].as_py() or text


def measure(files: Sequence[Path], contracts: Sequence[list[str]]) -> list[object]:
    total: Counter[str] = Counter()
    worst, seconds = 1.0, 0.0
    for file, paragraphs in zip(files, contracts, strict=True):
        started = time.process_time()
        data = file.read_bytes()
        text = pdf_text(data, Limits()).text if file.suffix == ".pdf" else docx_text(data, Limits())
        seconds += time.process_time() - started
        found, wanted = re.findall(r"\w+", text), re.findall(r"\w+", " ".join(paragraphs))
        common = in_order(found, wanted)
        worst = min(worst, common / len(wanted))
        lines = Counter(normalized(text, "pdf" if file.suffix == ".pdf" else "text").split("\n"))
        whole = lines & Counter(normalized(paragraph, "text") for paragraph in paragraphs)
        total.update(words=len(wanted), common=common, extra=len(found) - common, headers=text.count(MARK))
        total.update(paragraphs=len(paragraphs), whole=whole.total())
    return [
        *(f"{share:.2%}" for share in (total["common"] / total["words"], worst)),
        *(total["extra"], total["headers"], f"{total['whole'] / total['paragraphs']:.1%}", f"{seconds:.1f}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contracts", type=Path, help="a folder of .txt.gz files")
    parser.add_argument("--count", type=int, help="use only this many contracts")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the files, and find them again")
    options = parser.parse_args()
    texts = [gzip.decompress(path.read_bytes()).decode() for path in sorted(options.contracts.glob("*.txt.gz"))]
    contracts = [[" ".join(line.split()) for line in text.splitlines() if line.strip()] for text in texts]
    contracts = contracts[: options.count]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        for number, (name, layout) in enumerate(LAYOUTS.items()):
            sources = [folder / f"{number}-{index}.fodt" for index in range(len(contracts))]
            for source, paragraphs in zip(sources, contracts, strict=True):
                source.write_text(flat_odt(paragraphs, layout), encoding="utf-8")
            for kind in ("pdf", "docx") if number == 0 else ("pdf",):
                convert([source for source in sources if not source.with_suffix(f".{kind}").exists()], kind, folder)
                files = [source.with_suffix(f".{kind}") for source in sources]
                rows.append([f"{kind.upper()}: {name}", *measure(files, contracts)])
    words = sum(len(re.findall(r"\w+", " ".join(paragraphs))) for paragraphs in contracts)
    print(f"{len(contracts)} contracts, {words:,} words; {machine()}; load {os.getloadavg()[0]:.1f}\n")
    header = ["Words in order", "Worst file", "Extra words", "Headers left", "Whole paragraphs", "CPU-seconds"]
    print_table(["Layout", *header], rows)


if __name__ == "__main__":
    main()
