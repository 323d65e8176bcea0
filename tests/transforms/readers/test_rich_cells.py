"""Raised, lowered and struck text in a spreadsheet's cells."""

import io

import openpyxl
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from source_files import outcomes, zipped

from calve.transforms.readers.raw import Reading, ReadOptions
from calve.transforms.readers.records import file_records


def fields(data, name, **options):
    return [record.fields for record in file_records(io.BytesIO(data), name, Reading(ReadOptions(**options)))]


def excel():
    book, out = openpyxl.Workbook(), io.BytesIO()
    sheet = book.create_sheet("Doses")
    raised, lowered = (InlineFont(vertAlign=each) for each in ("superscript", "subscript"))
    sheet["C3"], sheet["D3"] = "text", "fee"
    sheet["C4"] = CellRichText("10", TextBlock(raised, "-"), TextBlock(raised, "6"), " H", TextBlock(lowered, "2"), "O")
    # Excel gives the first run no font, and the cell that run's.
    sheet["C5"], sheet["D4"], sheet["D5"] = CellRichText("40", TextBlock(InlineFont(b=True), "25_x0020_each")), 7, 8
    sheet["C5"].font = sheet["D5"].font = Font(strike=True)
    book.save(out)
    return out.getvalue()


def test_excel():
    assert fields(excel(), "a.xlsx") == [{"text": "10⁻⁶ H₂O", "fee": 7}, {"text": "25 each", "fee": None}]


def test_excel_97():
    book, out = xlwt.Workbook(), io.BytesIO()
    sheet = book.add_sheet("Doses")
    plain, raised, struck = map(xlwt.easyfont, ("", "escapement superscript", "struck_out on"))
    sheet.write(2, 2, "text")
    sheet.write(2, 3, "fee")
    sheet.write_rich_text(3, 2, ["é 10", ("6", raised), (" cells", plain)])
    sheet.write_rich_text(4, 2, [("40", struck), ("25 each", plain)])
    sheet.write(3, 3, 7)
    sheet.write(4, 3, 8, xlwt.easyxf("font: struck_out on"))
    book.save(out)
    assert fields(out.getvalue(), "a.xls") == [{"text": "é 10⁶ cells", "fee": 7}, {"text": "25 each", "fee": None}]


def test_a_lookup_keeps_a_cell_that_is_struck_as_a_whole():
    assert fields(excel(), "a.xlsx", is_lookup=True)[-1] == {"text": "25 each", "fee": 8}


def open_document(styles, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    content = f"""<office:document-content {spaces}><office:automatic-styles>{styles}</office:automatic-styles>
        <office:body><office:spreadsheet><table:table table:name="A">{rows}</table:table></office:spreadsheet>
        </office:body></office:document-content>"""
    kind = b"application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": kind, "META-INF/manifest.xml": b"<manifest/>", "content.xml": content.encode()})


def test_open_document():
    def row(*paragraphs, repeated=1):
        text = "".join(f"<text:p>{each}</text:p>" for each in paragraphs)
        cells = (
            f'<table:table-cell table:number-columns-repeated="2"/><table:table-cell office:value-type="string">{text}'
        )
        return f'<table:table-row table:number-rows-repeated="{repeated}">{cells}</table:table-cell></table:table-row>'

    settings = {"up": 'position="super 58%"', "down": 'position="-33% 58%"', "flat": 'position="0% 100%"'}
    settings["out"] = 'line-through-style="solid"'
    styles = "".join(
        f'<style:style style:name="{name}"><style:text-properties style:text-{setting}/></style:style>'
        for name, setting in settings.items()
    )
    span = '<text:span text:style-name="{}">{}</text:span>'.format
    rows = row("text") + row(f"10{span('up', 6)}<text:s/>H{span('down', 2)}O", repeated=2)
    rows += row(f"{span('out', 40)}2{span('flat', 5)}", "each")
    assert outcomes(open_document(styles, rows), "a.ods") == ["10⁶ H₂O", "10⁶ H₂O", "25\neach"]
