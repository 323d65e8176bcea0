"""Values that a label gives away, values in disguise, and their lookalikes. Every value here is made up."""

import json
import random
from datetime import date
from urllib.parse import quote

import pyarrow as pa
import pytest

from calve.transforms.pii.kinds import DEFAULT_KINDS, DESCRIPTIONS, MODEL_KINDS
from calve.transforms.readers.records import read_records
from calve.transforms.stages.pii import pii

PROSE = "Some words come first. " * 20 + "\n\n"
# The value stands in braces.
LABELLED = {
    "DATE_OF_BIRTH": [
        "Date and place of birth: Lisbon, {12 May 1975}",
        "Name    Date of Birth   Joined\n-----\nAva Ruiz   {02/03/2015}   01/02/2020\nLeo        {4 May 2018}  no",
        "DOB: {07/04/1982}; hired 01/02/2010",
        "Ana Ruiz (D.O.B. {4.7.82}) testified on 5 May 2021.",
        "His date of birth is {the 4th day of July, 1982}.",
        "She was born on {July\n4, 1982} and married in 2004.",
        "She was born in Dayton, Ohio on {4 July 1982}.",
        "Date of Birth (DD/MM/YYYY):\n{04/07/1982}",
        "| **Birthdate** | {1982-07-04} |",
        "dateOfBirth={19820704}",
        "Q. What is your date of birth?\nA. {July 4th, 1982}.",
        "Geburtsdatum: {4. März 1982}",
        "Fecha de nacimiento: {4 de julio de 1982}",
        "出生日期：{1982年7月4日}。",
        "DATE OF BIRTH ........ {JULY 4TH, 1982}",
        "Date of birth of the minor child: {Monday, June 3, 2015}",
        "A man with a date of birth of {July 4, 1982}, was seen.",
        "<tr><td>DOB/Age</td><td>{04/07/1982}</td></tr><dob>{1982-07-04}</dob>",
        "Дата рождения: {4 июля 1982} г.",
        'name,dob,joined\nAna,{1982-07-04},2020-01-02\n"Ruiz, Bo",{03/04/1980},2021-01-01\n\nMade,1999-01-01',
    ],
    "STREET_ADDRESS": [
        "Address: {77 N. Alder St., Apt. 4B, Fort Wayne, IN 46802}. The tenant left.",
        "He resides at {9 Quince Lane}, Plaintiff says.",
        "He resides at {9 Quince St}. The court agreed.",
        "Mailing address:\nAna Ruiz\n{210 West 3rd Avenue\nSuite 12\nDayton, Ohio 45402}\nPhone none",
        "Her address is {Flat 2, 14 Orchard Close, Leeds LS6 2AB}, she said.",
        "Send it to {P.O. Box 412, Alton, IL 62002} by May.",
        "They met at {18 Harbor View Drive, Salem, MA 01970-1234} twice.",
        "my address is {45 maple street}, thanks",
        "Adresse : {12 rue de la Liberté}, Lyon",
        "Anschrift: {Lindenstraße 5, 10969} Berlin",
        "Please ship it to {900 N Michigan Ave Chicago IL 60611} today",
        "wohnhaft in der {Hauptstraße 12, 10115} Berlin",
        "demeurant {12 rue des Lilas, 75011} Paris",
        "Ana Ruiz\n{Seeweg 4, 8001} Zürich",
        "Home address: {6 Vale Heights}\nAge: 40",
        "地址：{北京市朝阳区建国路88号}。",
        "Home address: {Rose Cottage, Mill Lane, Little Barsham, Norfolk NR21 0JJ}",
        "Billing address: {742 quince terrace, dayton, oh 45402}",
        "Address: {123 County Road 45, Ames, IA 50010}",
        "Her home is located at {77 Birchwood Cove} in Dover.",
        "Ana Ruiz, of {14 Elm Street, Apt. 5}, Dover",
        "https://example.org/?address={14+Elm+Street}&page=2",
    ],
    "ACCOUNT_NUMBER": [
        "Acct. #{4402-118-77} was closed.",
        "It went to account {00123456789} in May.",
        "Account No. {12345678} 30 days later",
        "The account number of the debtor is {5521 0098 31}.",
        "A/C No. {50100234}",
        "Sort code: {20-41-55}",
        "Routing number {021000021}",
        "Account Nos. {000483920175} and {000483920176}, 12500 shares",
        "Account No. {0004839\n20175} was closed.",
        "Name\tAccount Number\tBalance\nAna\t{000483920175}\t125000\nBo\t{55512345}\t9000000",
        "Policy number: {HX-44120987}",
    ],
    "PASSPORT_NUMBER": [
        "passport {533380006} expired",
        "Passport number: {C01X00T47}.",
        "Reisepass Nr. {C3JK91T58}",
        "护照号码：{E12345678}。",
        "a passport bearing number {X48291037}",
        "| Field | Value |\n|---|---|\n| Passport No. (UK) | {533380006} |\n| Flight | X12345678 |",
    ],
    "LICENSE_NUMBER": [
        "Driver’s License No. {D123-4567-8901}, Florida",
        "driving licence {MORGA753116SM9IJ}",
        "DL# {S 4410982}",
        "License number is {6940012}.",
    ],
    "NATIONAL_ID": [
        "SSN: {900-12-0000}",
        "S.S. No. {536-90-4399}",
        "Social Security Number {536 90 4399}",
        "NHS number {943 476 5919}",
        "Aadhaar: {2345 6789 0124}",
        "PAN {ABCPE1234F}",
        "NI number: {QQ 12 34 56 C}",
        "South African ID {8001015009087}, TNIN {1-1017-00230-70-8}",
        "SSN {536 - 90 - 4399}",
        "SIN {046 454 286}",
        "TFN {123 456 782}",
        "Steuer-ID: {86095742719}",
        "T.C. Kimlik No: {10000000146}",
        "身份证号：{11010519491231002X}。",
        "Signed by {811228-9874}, {900101-1234568}, {S1234567D} and {111.444.777-35}.",
    ],
    "SECRET": [
        "Password: {Autumn#Heron}",
        "The password is {tr0ub4dor}.",
        "Username: ana\nPassword: {sunflower}\nRole: clerk",
        "my password is {sunflower}",
        'login(password="{open sesame}")',
        "DB_PASSWORD={sunflower}\nDB_PORT=5432",
        "https://example.org/login?password={sunflower}&next=1",
        "ftp://ana:{p%40ssw0rd}@example.org",
        "Passwort: {Sommer2020!}",
        "Her PIN is {4821}.",
        "Login: ana / Password: {sunflower} (change it)",
        "Password: {$p(a)ss;w0rd}\nRole: clerk",
        "user ana, password {Autumn2020!}, pw: {Winter2021}",
        "<password>{sunflower}</password>",
        "| Name | Password |\n|---|---|\n| Ana | {sunflower} |",
        "| Password | {hunter2} |\n| Region | north |",
        "Authorization: Basic {YW5uOmh1bnRlcjIyMjI=}",
    ],
}
DISGUISED = {
    "EMAIL_ADDRESS": [
        "Write {ana [at] example [dot] org} today",
        "Write {ana(AT)example.org} today",
        "Write {ana at example dot org} today",
        "Write {ana@\nexample.org} today",
        "Write {ana@example.\r\norg} today",
        "Write {ana@exam-\nple.org} today",
        "Write {ana@example.org}.\nor not",
        "Write {ana&amp;#64;example.org} or {ana%2540example.org}",
        "Write {ana@example.org}Thanks",
        "Write {ana-\nmaria@example.org} or {ana.rui\nz@example.org} today",
        "Write to us.\n{ana@example.org} or see example.org\n{bo@example.org}",
        "Write {ana@exa=\nmple.org} or {ana.ruiz @ example.org} or {ana\\_ruiz\\@example.org}",
        "Write {ana<span>@</span>example.org} or {ana@corp.local}",
        "Saved as {ana@example.de}.pdf",
        'say("Hello\\n{ana@example.org}")',
    ],
    "PHONE_NUMBER": [
        "Desk {212-555-\n0187} today",
        "Desk {+44 20 7946\n0958} today",
        "Desk {(212) 555-\n\n0187} or {212-555-01\n87} today",
        "https://example.org/?phone={212+555+0187}",
        "Tel: {+1 212 555 0187}\n12. The tenant",
        "Ana Ruiz{(212) 555-0187}Fax",
        "Tel: {٠٥٠١٢٣٤٥٦٧}",
        'say("Hello\\n{212-555-0187}")',
        "?phone%3D{2125550187}&x=1",
    ],
    "IBAN_CODE": [
        "Pay {GB82 WEST\n1234 5698 7654 32} now",
        "Pay {GB82\nWEST 1234 5698 7654 32} now",
        "IBAN{DE89370400440532013000}Thanks",
    ],
    "SECRET": [
        "Use {ghp" + "_a1B2c3a1B2c3a1B2c3\na1B2c3a1B2c3a1B2c3} to push.",
        "Key {AKIA" + "IOSFODNN\n7EXAMPLE} works",
    ],
    "NATIONAL_ID": ["SSN {536-90-43\n99} today", "Signed ____{536-90-4399}____", "ruiz_{536-90-4399}.pdf"],
    "IP_ADDRESS": ["It came from {93.184.\n216.34} today"],
}
BESIDE_A_LOOKALIKE = {
    "CREDIT_CARD": [
        "Cards:\n* {4111111111111111}\n* **{5555555555554444}**",
        "Ana {4111111111111111} - 12/25",
        "Calculate the refund for {4111111111111111} please.",
        "Is 7 a prime number? I paid with {4111111111111111}.",
        "He gave, as in exhibit {4111  1111  1111  1111} shows",
    ],
    "PHONE_NUMBER": [
        "Call me on {2125550187} plus 2 others.",
        "Civil Rights Section {(202) 555-0187}, or Ana R. {212.867-5309}",
        "Ring us to schedule {212-555-0187}",
        "On WAC 388-450-0015, call {360-555-0187}.",
    ],
    "IP_ADDRESS": ["Requests by {13.107.6.12} were blocked", "Then Ana {192.168.1.2} and {93.184.216.34} Germany"],
}
HARMLESS = [
    "Bates ACME-000-123-4567, Bates No. 415-220-1987 and SKU 415-220-1987.",
    "On May 12, 2019 Berlin voted. See Table 12, 10115 Samples.",
    "Those born after January 1, 1960, or born on January 2, 1960 or later; date of birth is after 1/1/1950.",
    "Darwin was born on 12 February 1809. The birth of the rule on June 2, 1971 was noted.",
    "The court did not address Section 1983 Claims. Address: see Schedule 2. We address 3 Points Here.",
    "IP address: unknown. Keynote Address: 2019 Annual Meeting. The 9th Circuit Court, 45 F.3d 12345, agreed.",
    "On account of 12,500 dollars; the account: 2019-2020; accounts 1999 2000 2001; account 401(k); license 12500.00.",
    "License: Apache-2.0. The license 2007-06-29 covers U.S. Patent No. 5,123,456. A passport costs $13000.",
    "password: str\npassword = args.password\nPassword: required\nThe password is incorrect.\npassword: ********",
    "connect(password=db_pass, user=name)\nPassword: must be at least 8 characters long\npassword = None",
    "Is 6175550123 a prime number? Work out 4111111111111111 - 7. Let q = 12 + 4420794609. Add -2125550187 and 3.",
    "Worked there 03/2011 - 09/2014 and 04.2015-2019.",
    "Under WAC 296-155-2450, 296-155-2455 and 296-800-1100(2), FAR 252.204-7012 and Ohio Admin. Code 510-101-3001.",
    "182-503-0505 General eligibility. See pages 212-215\n1999 edition.",
    "Notice goes to that address.\n31.2.4.1 The Buyer shall pay. Civil Rule 37.12.41.2 and release 3.118.0.2 apply.",
    "Bind the server to IP 127.0.0.1, 0.0.0.0 or ::1 with mask 255.255.255.0, then push to git@example.org:a/b.git",
    "The premises at 18 Harbor View Drive, Salem, MA 01970 are let. Store 7 90 Main Street Salem MA 01970 5,000",
    "Term: 04-01-06. Appellee.\nNo. 08-55998. Let w = -6/1669 + 1693/6676. Product of 2 and 1.62.\n3.24",
    "Totals\n212\n555\n0187\n4111\n1111\n1111\n1111",
    "Ids\n41111111\n11111111\n472547338\n+960397912423686\n-------\nSee example.org/rfc#section-27.31.41.1",
    "y = x@self.compute(z) is 50%25 of a&b; meet at the dot com fair",
    "Under the Code (WAC) 388-450-1015 it counts. See also 388-450-0020, item 101.2.3.4 and Table 25.31.22.1.",
    "45.22.31.2 Payment terms apply (see 33.21.24.1). Use Firefox 115.3.1.0 or AssemblyVersion(4.122.35.0).",
    "    @marks.slow\n    @testing.combinations(1)\ndef f(a,password,b):\n    g(c,value,d)\n    password: SecretStr",
    "Password: minimum 8 characters",
    "The password is 12-16 characters. Take into account 12345678 outcomes, sin 12345678 and es_NI.ISO8859-1.",
    "We address 12 Street Vendors. The pin is 100 mm long, and the town's pin code is 302012.",
    "Sort 4111111111111111, 3 in increasing order. The answer is 4012888888881881.\n223905\n-1387*i = 5",
]


def redacted(text, **options):
    return pii(pa.table({"text": [text]}), **options)["text"][0].as_py()


def answer(question, reply):
    messages = [{"role": "assistant", "content": question}, {"role": "user", "content": reply}]
    structure = pii(pa.table({"text": [""], "structure": [json.dumps({"messages": messages})]}))["structure"][0].as_py()
    return json.loads(structure)["messages"][1]["content"] if structure else reply


@pytest.mark.parametrize(
    ("kind", "text"),
    [(kind, text) for each in (LABELLED, DISGUISED, BESIDE_A_LOOKALIKE) for kind in each for text in each[kind]],
)
def test_the_value_goes_and_all_else_stays(kind, text):
    parts = text.replace("}", "{").split("{")
    assert redacted("".join(parts)) == f"<{kind}>".join(parts[::2])
    assert redacted(PROSE + "".join(parts)) == PROSE + f"<{kind}>".join(parts[::2])
    assert redacted(f"<{kind}>".join(parts[::2])) == f"<{kind}>".join(parts[::2])


@pytest.mark.parametrize("text", HARMLESS, ids=range(len(HARMLESS)))
def test_lookalikes_stay(text):
    assert redacted(text) == text


def test_any_characters_of_a_value_may_be_in_any_disguise():
    values = {
        "Write to {} today": "ana.ruiz@example.org",
        "Desk {} today": "(212) 555-0187",
        "Paid with {} today": "4111 1111 1111 1111",
        "He gave {} today": "536-90-4399",
        "From {} today": "93.184.216.34",
        "Passport No. {} today": "X48291037",
    }
    disguises = [
        lambda sign: f"&#{ord(sign)};",
        lambda sign: f"&#x{ord(sign):x};",
        lambda sign: f"%{ord(sign):02X}",
        lambda sign: f"\\u{ord(sign):04x}",
        lambda sign: "\u3000" if sign == " " else chr(ord(sign) + 0xFEE0),
        lambda sign: "\u200b" + sign,
        lambda sign: "\xad" + sign,
        lambda sign: quote("\u2060") + sign,
    ]
    rng, texts, plain = random.Random(1), [], []
    for _ in range(600):
        around, value = rng.choice(list(values.items()))
        around, signs = "é " * rng.randrange(150) + around, list(value)
        for at in rng.sample(range(1, len(signs)), rng.choice([1, 2, len(signs) - 1])):
            signs[at] = rng.choice(disguises)(signs[at])
        texts.append(around.format("".join(signs)))
        plain.append(around.format(value))
    found, expected = (pii(pa.table({"text": each}), key="a long enough key") for each in (texts, plain))
    assert set(expected["pii_count"]) == {1}
    rows = zip(texts, found["text"].to_pylist(), expected["text"].to_pylist(), strict=True)
    assert [(text.lstrip("é "), new.lstrip("é ")) for text, new, right in rows if new != right] == []


@pytest.mark.parametrize("value", ["212-555-0187", "4111 1111 1111 1111", "536-90-4399", "DE89370400440532013000"])
def test_a_line_may_end_anywhere_in_a_number(value):
    texts = [f"He gave {value[:at].rstrip()}\n{value[at:].lstrip()} today" for at in range(1, len(value))]
    assert set(pii(pa.table({"text": texts}))["text"].to_pylist()) == {redacted(f"He gave {value} today")}
    assert value not in redacted(f"He gave {value} today")


@pytest.mark.slow
def test_real_sums_and_statutes_stay(real_data):
    def changed(path):
        texts = [record.fields["text"] for record in read_records(real_data / "domains" / path)]
        return sum(count > 0 for count in pii(pa.table({"text": texts}))["pii_count"])

    assert changed("maths/pile_dm_mathematics.jsonl.zst") <= 2
    assert changed("legal/us_code_t17_t35.jsonl.zst") == 0


def test_the_users_lists_see_through_disguises():
    options = {"allow": ["help@example.org"], "recognizers": [{"kind": "X", "deny": ["Zebulon"]}]}
    assert redacted("Zebu\xadlon at help&#64;example.org", **options) == "<X> at help&#64;example.org"


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        ("When were you born?", "July 4, 1982", "<DATE_OF_BIRTH>"),
        ("I need your passport number to check the booking.", "Sure, it's X4829103.", "Sure, it's <PASSPORT_NUMBER>."),
        ("Give me your SSN, and I will look the file up for you right away.", "536904399", "<NATIONAL_ID>"),
        ("Leave a phone number so that our agents can get back to you soon.", "2125550187", "<PHONE_NUMBER>"),
        ("What is the best number to reach you on?", "4155550136", "<PHONE_NUMBER>"),
        ("When can we call you?", "2024-03-04", "2024-03-04"),
        ("What is your address?", "9 Quince Lane, please", "<STREET_ADDRESS>, please"),
        ("What is your password?", "sunflower", "<SECRET>"),
        (
            "Could you confirm your name, date of birth, passport number and address?",
            "Ana Ruiz, 04/07/1982, X4829103, and I am at 9 Quince Lane.",
            "Ana Ruiz, <DATE_OF_BIRTH>, <PASSPORT_NUMBER>, and I am at <STREET_ADDRESS>.",
        ),
        ("What is your account number?", "Hang on... I think 00123456789?", "Hang on... I think <ACCOUNT_NUMBER>?"),
        ("Have you renewed your passport?", "Yes, on 2020-01-02, for $13000.", "Yes, on 2020-01-02, for $13000."),
        ("Try to reset your password.", "It shows error 4031 again.", "It shows error 4031 again."),
        ("I have reset your password.", "Thanks!", "Thanks!"),
        ("How much is in the account?", "125000", "125000"),
    ],
)
def test_a_question_labels_its_answer(question, reply, expected):
    assert answer(question, reply) == expected


def test_a_columns_name_or_a_key_is_a_label():
    metadata = {"client": {"dob": {"year": 1982}, "passport": {"number": "X4829103"}, "password": "open sesame"}}
    record = {
        "text": "",
        "date_of_birth": date(1982, 7, 4),
        "decided": date(1982, 7, 5),
        "account_number": 12345678,
        "home_address": "9 Quince Lane",
        "license": "CC-BY-4.0",
        "metadata": json.dumps(metadata),
    }
    (row,) = pa.table(pii(pa.Table.from_pylist([record]))).select(list(record)).to_pylist()
    client = {"dob": {"year": "<DATE_OF_BIRTH>"}, "passport": {"number": "<PASSPORT_NUMBER>"}, "password": "<SECRET>"}
    changes = {"home_address": "<STREET_ADDRESS>", "metadata": json.dumps({"client": client})}
    assert row == record | changes | {"date_of_birth": None, "account_number": None}


@pytest.mark.parametrize(
    ("text", "value", "kind"),
    [
        *((f"exp 09/27 {label} {{}}", "737", "SECRET") for label in ("cvv", "cvc", "CVV2", "security code")),
        ("https://example.org/u?phone={}&x=1", "4155550134", "PHONE_NUMBER"),
        ("https://wa.me/{}", "14155550132", "PHONE_NUMBER"),
        ("Ann Bates: {}", "415-220-1987", "PHONE_NUMBER"),
        ("My social is {}", "536904418", "NATIONAL_ID"),
        ("Her Social Security number, which she gave to the clerk, is {}.", "536904419", "NATIONAL_ID"),
        ("**Account number:** `{}`", "4830019279", "ACCOUNT_NUMBER"),
    ],
)
def test_labels_as_people_write_them(text, value, kind):
    assert redacted(text.format(value)) == text.format(f"<{kind}>")


@pytest.mark.parametrize("heading", [str, lambda name: {"name": name, "type": "text"}])
def test_a_json_tables_headings_label_its_rows(heading):
    def result(day, number, street):
        rows = [[None, day, number, "2020-01-02"], [[1, 2], day, number, 536904426]]
        table = {"columns": list(map(heading, ("tags", "dob", "ssn", "other"))), "rows": rows}
        return json.dumps(table | {"shipping": {"line1": street}, "verse": {"line1": "66 Abbey Road"}})

    expected = result("<DATE_OF_BIRTH>", "<NATIONAL_ID>", "<STREET_ADDRESS>")
    assert redacted(result("1981-01-02", 536904425, "77 Pine Road")) == expected


def test_a_long_text_is_scanned_in_stretches_with_the_same_result(monkeypatch):
    lines = [text.replace("{", "").replace("}", "") for texts in LABELLED.values() for text in texts]
    text = "\n\n".join(["\U0001f600", *lines, "1 2 3 " * 900 + "- 536-90-4399", *HARMLESS])
    batch = pa.table({"text": [lines[0], text, text + ".", lines[1]]})
    expected = pii(batch)["text"].to_pylist()
    for size in (97, 1500):
        monkeypatch.setattr("calve.transforms.pii.windows._LONGEST_SCAN", size)
        assert pii(batch)["text"].to_pylist() == expected != batch["text"].to_pylist()


def test_json_within_other_text_stays_json():
    assert redacted('<call>{"card": 4111111111111111}</call>') == '<call>{"card": "<CREDIT_CARD>"}</call>'


def test_every_kind_has_words_for_the_card():
    assert set(DESCRIPTIONS) == {*DEFAULT_KINDS, *MODEL_KINDS}
