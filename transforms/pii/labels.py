"""Finds the values that only their label gives away: a birth date is a date, and a passport's number a number."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from calve.transforms.pii import addresses
from calve.transforms.pii.kinds import ACCOUNT, ADDRESS, BIRTH_DATE, LICENSE, NATIONAL_ID, PASSPORT, PHONE, SECRET
from calve.transforms.pii.pieces import TURN_END
from calve.transforms.pii.windows import Place, Span

# What may stand between a label and its value.
_NUMBER_WORD = (
    r"(?:(?:[ _.-]{0,3}|[ ]?\r?\n)(?:(?i:numbers?|num|nbr|nos?|nr|n[º°]|id|card|code)(?![a-z])|#(?!#)|号码?|番号|번호))"
)
_ASIDE = r"(?: ?\([^()\d]{1,24}\))?"
_OWNER = r"(?:(?: (?:of|for|on|at|with)(?: [\p{L}'’.-]{1,20}){1,5}?)?,? (?:is|was|are|ist|est|es|é|är)\b|是|为)"
_SIGN = r"""[\s"'*\\\])]{0,4}(?:=>|[:=：|]|[-–—] )"""
_BLANK = r"""[\s"'“*\\(\[#]{0,12}"""
_STATED = rf"{_ASIDE}\.?(?:{_OWNER}:?|{_SIGN}){_BLANK}"
_NEXT = rf"(?:{_STATED}|{_ASIDE}[.,/]?{_BLANK})"
_ANSWER = rf"(?:[^{TURN_END}]{{0,200}}{TURN_END}|[^.?!\n]{{0,60}}(?:\?\s+|\.\s+(?=A[.:]))(?:\p{{L}}{{1,12}}[.:] +)?)"
_OPENER = (
    r"(?i:(?:sure|yes|yeah|ok|okay|of course|certainly|it|it['’]?s|that['’]s|is|here|you go|mine)\b[\s,.:!]{1,3}){0,5}"
)
_ASKED = rf"{_ANSWER}\s{{0,4}}{_OPENER}"

_GROUP = r"(?:[A-Z]{0,6}\d[A-Z\d]{0,24}|[a-z]{1,3}\d{5,20})"
_IDENTIFIER = (
    r"(?:[A-Z]{1,4}[- ])?"
    rf"(?:\d{{1,6}}(?: \d{{2,7}}){{1,7}}(?: \d(?! \w))?(?![-./]?\w)|{_GROUP}(?:[-./+]{_GROUP}){{0,7}}(?:-[A-Z]\b)?)"
    r"(?![a-z\d@]|,\d{3}\b)(?<=(?:\d[A-Z./ +-]{0,6}){5}|[A-Z\d]{9})"  # Five digits, or nine signs in a row.
)
_LONG = r"(?=(?:[A-Z./ -]{0,4}\d){8})"

_MONTH = (
    r"(?i:jan|feb|f[eé]v|m[aä][ray]|a[pbv]r|ma[gij]|ju[nli]|au?g|aoû|se[pt]|o[ckut]t|nov|d[eéi][cz]|ene|gen|giu|lug)"
    r"\p{L}{0,7}\.?"
)
_DAY, _YEAR = r"[0-3]?\d(?:st|nd|rd|th|er|\.)?", r"(?:19|20)\d\d"
"""Nobody alive was born earlier."""
_DATE = (
    rf"(?:(?:{_MONTH}\s{{1,2}}{_DAY}|(?:the )?{_DAY}(?:\s(?:day of|of|de))?[\s-]{{0,2}}{_MONTH}(?:\sde)?)"
    rf"(?:[,\s-]{{1,3}}{_YEAR}|-\d\d|{_YEAR})|[0-3]?\d[-./ ]\s?[0-3]?\d[-./ ]\s?(?:{_YEAR}|\d\d)"
    rf"|{_YEAR}(?:[-./]\s?[01]?\d[-./]\s?[0-3]?\d|[01]\d[0-3]\d|\s?[年년]\s?\d\d?\s?[月월]\s?\d\d?\s?[日일]?))(?!\d)"
    r"(?!,? (?:or (?:later|earlier|after|before|thereafter)|and (?:later|after|thereafter)|through)\b)"
)

_NO_PASSWORD = (
    r"(?![$<{%\[(*•]|(?i:x+|str|string|text|char|varchar|bytes|bool|boolean|none|null|nil|true|false|yes|required"
    r"|optional|undefined|any|hidden|redacted|empty|unknown|incorrect|invalid|wrong)\b(?![!@#]\w)"
    r"|(?i:[a-z_. -]{0,40}(?:pass|pwd)[a-z_. -]{0,40})(?![\w!@#]))"
)
_WORD_END = r"""(?=[.,;]?(?:\s|\Z)|["'&<\u2000-\uffff]|\\[n"])"""
_CHARACTERS = r"""[^\s"'`\\,;<>()\[\]{}\u2000-\uffff]"""
_ODD_PASSWORD = (
    rf"{_NO_PASSWORD}(?![\w.]+[(\[]|[a-z_]\w*(?:\.|->)[A-Za-z_]|\w+://|\d{{1,4}}-[a-z]+\b)"
    rf"(?={_CHARACTERS}*?(?:\d|[!@#$%^*+?~]\w|[@#$%^*]))(?:(?!&\w+=){_CHARACTERS}){{4,128}}(?<![.:]){_WORD_END}"
)
_PASSWORD = "|".join(
    [
        rf"""(?:{_SIGN}|{_OWNER}:?)(?<![-–—] ) {{0,4}}\\?(?P<quote>["'`])\K{_NO_PASSWORD}"""
        rf"""(?!\p{{Han}})(?:[^\s"'`\\]{{4,128}}|\w[\w -]{{4,64}}\w)(?=\\?(?P=quote))""",
        rf"(?:(?:{_SIGN}|{_OWNER}:?)[ \t*]{{0,4}}|:\s{{1,4}}|{_ASKED})\K{_ODD_PASSWORD}",
        # Any word, where a sentence or a variable is unlikely: at the end of its line, or in a link or a setting.
        rf"(?:\**[:：][ \t*]{{0,4}}|(?<=[A-Z]{{3}})=|(?<=(?:my|My) \w+) is )\K{_NO_PASSWORD}"
        r"[\p{Ll}\p{Lu}-]{4,64}!?(?=\.?[ \t]*(?:[\r\n]|\Z)|\. )",
        rf"(?<=[?&;]\w+)=\K{_NO_PASSWORD}[\w.~-]{{4,64}}",
        rf"(?<=\b(?i:your|the) \w+){_ANSWER}{_OPENER}\K"
        r"(?!(?i:thanks?|sorry|sure|okay|done|nope|what|never|forgot)\w*\b)"
        rf"(?<={TURN_END}.*){_NO_PASSWORD}\S{{6,64}}(?<![.?])\Z",
        rf"(?<=\A[\w ]{{1,80}}): \K{_NO_PASSWORD}[^\n]{{4,128}}(?<![.?])\Z",  # All of a field.
    ]
)


@dataclass(frozen=True)
class _Labels:
    kind: str
    phrases: str
    """Separated by commas. They match in any case, and with any signs between their words, or none."""
    value: str
    """What follows one. \\K starts the part to replace."""


def _numbers(kind: str, plain: str, ambiguous: str) -> tuple[_Labels, _Labels]:
    """An ambiguous label, which is also an everyday word, needs "No.", a colon, capitals or a long number."""
    value = rf"\K{_IDENTIFIER}"
    named = rf"{_NUMBER_WORD}{{1,2}}(?:{_NEXT}|{_ASKED})"
    return (
        _Labels(kind, plain, rf"{_NUMBER_WORD}{{0,2}}(?:{_NEXT}|{_ASKED}){value}"),
        _Labels(
            kind, ambiguous, rf"(?:{named}|{_SIGN}{_BLANK}|(?<=[A-Z][./]?[A-Z]){_NEXT}|(?=[\s/]){_NEXT}{_LONG}){value}"
        ),
    )


_NOT_POSTAL = r"(?<!(?i:\b(?:ip|ipv[46]|mac|web|e-?mail|memory|keynote|inaugural|base|server|wallet)[ _-]?address))"
_ADDRESSEE = r"(?:\p{Lu}[^\d\n:]{1,50}[,\n]\s{0,40}){0,2}?"
_LABELS = (
    *_numbers(
        NATIONAL_ID,
        "ssn, social security, soc sec, itin, tax id, taxpayer id, tax identification, taxpayer identification, "
        "tax file, tax number, tax reference, national id, national identity, national identification, "
        "national insurance, nino, social insurance, identity card, identity number, identification number, id card, "
        "id number, id no, personal identity, resident registration, alien registration, nhs, medicare, medicaid, "
        "aadhaar, aadhar, voter id, pesel, cpf, curp, dni, nif, bsn, nric, tckn, kimlik, umid, personnummer, "
        "samordningsnummer, fødselsnummer, henkilötunnus, hetu, codice fiscale, carta d identità, sécurité sociale, "
        "steuer id, steuernummer, steueridentifikationsnummer, personalausweis, personalausweisnummer, ausweisnummer, "
        "sozialversicherungsnummer, rentenversicherungsnummer, krankenversichertennummer, versichertennummer, kvnr, "
        "снилс, инн, 身份证, 身分證, マイナンバー, 주민등록, 외국인등록, เลขประจำตัวประชาชน, เลขบัตรประชาชน",
        "ss, sin, tfn, tin, ein, nin, nie, pan, fin, rrn, frn, cpr, mbi, ni",
    ),
    *_numbers(
        PASSPORT,
        "passport, passports, passeport, pasaporte, passaporto, passaporte, reisepass, reisepassnummer, passnummer, "
        "paspoort, паспорт, 护照, 護照, 旅券, パスポート, 여권",
        "travel document",
    ),
    *_numbers(
        LICENSE,
        "driver s license, driver s licence, driver license, driver licence, drivers license, drivers licence, "
        "driving licence, driving license, führerschein, führerscheinnummer, permis de conduire, patente di guida, "
        "驾驶证, 運転免許, 운전면허",
        "license, licence, lic, dl, dln, dea, npi",
    ),
    *_numbers(
        ACCOUNT,
        "acct, sort code, iban, kontonummer, numéro de compte, "
        "número de cuenta, medical record, mrn, member id, 账号, 帳號, 口座, 계좌",
        "account, accounts, a/c, routing, aba, konto",
    ),
    _Labels(
        PHONE, "phone, telephone, mobile, cell", rf"{_NUMBER_WORD}{_ASKED}\K\+?\(?\d(?:[-. ()]{{0,2}}\d){{6,14}}\b"
    ),
    _Labels(
        BIRTH_DATE,
        "birth, birth date, birthday, dateofbirth, dob, geburtsdatum, naissance, nacimiento, nascimento, "
        "nascita, geboortedatum, födelsedatum, рождения, 出生, 生日, 生年月日, 생년월일",
        rf"(?:日期)?(?:{_NEXT}|{_ASKED})(?:on )?\K{_DATE}|(?:[ _](?:year|month|day))?: \K\d{{1,4}}\Z",
    ),
    _Labels(
        BIRTH_DATE,
        "born, geboren, né le, née le, nacido el, nacida el, nato il, nata il, född",
        rf"(?:(?: in [\p{{L}}, ]{{2,40}}?)?\s(?:on|am|op|den)\s|{_NEXT}|(?<=you born){_ASKED})\K{_DATE}",
    ),
    _Labels(
        ADDRESS,
        "address, addr, street, residence, domicile, adresse, anschrift, wohnhaft, dirección, domicilio, indirizzo, "
        "endereço, adres, adress, 地址, 住址, 住所",
        rf"{_NOT_POSTAL}(?:[ _]?(?i:line)?[ _]?[12](?=\W{{0,2}}:))?(?:(?:{_STATED}|{_ASKED}){_ADDRESSEE}"
        rf"\K(?:{addresses.STREET}|{addresses.ANY_STREET})|(?: (?:at|of|to|as|in))?{_NEXT}\K{addresses.STREET})",
    ),
    _Labels(
        ADDRESS,
        "live at, lives at, lived at, living at, reside at, resides at, resided at, residing at, domiciled at, "
        "resident at, resident of, home at, home is at, moved to, ship to, deliver to",
        rf":?\s{{1,2}}\K{addresses.STREET}",
    ),
    _Labels(
        SECRET,
        "password, passwd, pwd, passphrase, passcode, passwort, kennwort, mot de passe, contraseña, senha, wachtwoord, "
        "lösenord, пароль, 密码, 密碼, パスワード, 비밀번호",
        _PASSWORD,
    ),
    _Labels(SECRET, "pin, cvv, cvc, security code", rf"{_NUMBER_WORD}?(?:{_STATED}|{_ASKED})\K\d{{3,8}}\b(?![-.,]\d)"),
)
_STREET_WORDS = frozenset([*addresses.STREET_TYPES.split("|"), "box"])
_CAPITALIZED_STREET_WORDS = frozenset(form for word in _STREET_WORDS for form in (word.title(), word.upper()))
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_BETWEEN_WORDS = r"[\s._/'’-]{0,2}"
_POSTAL_REACH = 100


@cache
def _by_first_word() -> dict[str, dict[_Labels, list[str]]]:
    """In a script without spaces, any two characters are a word."""
    index: dict[str, dict[_Labels, list[str]]] = defaultdict(lambda: defaultdict(list))
    for labels in _LABELS:
        for phrase in labels.phrases.split(", "):
            words = phrase.split()
            for first in {phrase[:2]} if _UNSPACED.match(phrase) else {words[0].replace("/", ""), "".join(words)}:
                index[first][labels].append("[.]?".join(phrase) if len(phrase) < 4 else _BETWEEN_WORDS.join(words))
            if len(words) == 1 and phrase.isascii():  # As in "passportnumber".
                index[f"{phrase}number"][labels].append(f"{phrase}(?=number)")
    return dict(index)


def clue_words() -> frozenset[str]:
    return _STREET_WORDS.union(_by_first_word())


@cache
def _compiled(expression: str) -> Any:
    import regex

    return regex.compile(expression)


@lru_cache(maxsize=4096)
def _phrases(word: str) -> list[tuple[_Labels, re.Pattern[str]]]:
    by_labels = _by_first_word().get(word.lower().replace(".", "").replace("/", ""), {})
    return [
        (labels, re.compile("|".join(sorted(phrases, key=len, reverse=True)), re.IGNORECASE))
        for labels, phrases in by_labels.items()
    ]


def labelled_spans(texts: Sequence[str], clues: Iterable[Place], kinds: Collection[str]) -> dict[int, list[Span]]:
    """For each text that has any. Each clue is one of the `clue_words`."""
    found: dict[int, list[Span]] = defaultdict(list)
    for row, start, stop in clues:
        text = texts[row]
        word = text[start:stop]
        for labels, phrases in _phrases(word):
            label = phrases.match(text, start)
            if label and labels.kind in kinds and (value := _compiled(labels.value).match(text, label.end())):
                found[row].append(Span(value.start(), value.end(), labels.kind))
        if word in _CAPITALIZED_STREET_WORDS and ADDRESS in kinds and addresses.POSTCODE_AHEAD.match(text, stop):
            around = max(start - _POSTAL_REACH, 0), stop + 3 * _POSTAL_REACH
            for each in _compiled(addresses.POSTAL).finditer(text, *around):
                if each.start() <= start < each.end():
                    found[row].append(Span(each.start(), each.end(), ADDRESS))
    return found
