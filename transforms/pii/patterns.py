"""Expressions for what Presidio does not look for. They are for the `regex` package, where \\K starts the match."""

_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,5})?"
PHONE_LABEL = (
    r"(?:\b(?:(?:tele|cell)?phone|tel|tél|tfn|tlf|fax|facsimile|telecopier|mobile|cell|whatsapp|t[eé]l[eé](?:fon[oe]?"
    r"|phone)|тел(?:ефон)?|wa\.me/)|☎)"
    r"(?:(?:\.? |_)?(?:number|no|nr|num))?(?: is)?(?:=|[\s.:：#]{0,4})"
)
PHONES = (
    # North American, whether or not the area code is in use.
    r"(?<!\w|\d[.-])(?:(?:\+ ?|00)?1[-. ]?)?(?:\(\d{3}\)[-. ]{0,2}|\d{3}[-.])\d{3}[-. ]\d{4}"
    rf"{_EXTENSION}\b(?!-\d)",
    # International, and too long to be a signed amount.
    rf"(?<![\w+)])\+[1-9](?:[-. ()]{{0,2}}\d){{9,14}}{_EXTENSION}\b",
    # Any number that is labelled as one.
    rf"{PHONE_LABEL}\K\+? ?\(?\d(?:[-. ()]{{0,2}}\d){{6,14}}{_EXTENSION}\b",
)
PHONES_GATE = r"\d{3}[-. ]\d{4}|\+[1-9]|(?i:t[eé]l|phone|tfn|tlf|fa[xc]|mobile|cell|whatsapp|wa\.me|тел|☎)"
PHONE_LAYOUT_GATE = r"\+ ?\(?[1-9]|\(\d{2,5}\)[-. ]?\d|\d{3} \d{3} \d{4}|(?:^|[^\d.,/-])0[1-9]"
PHONE_LAYOUT = (
    r"\+ ?\(?[1-9]|\(\d{2,5}\)[-. ]?\d{2,5}[-. ]?\d{3}|\(\d{2,5}\) ?\d{2,3}[- ]\d\d"
    r"|(?<![\d.,/-])(?:\d{3} \d{3} \d{4}\b|(?!\d\d[-/]\d\d[-/](?:19|20)\d\d\b)"
    r"0[1-9]\d{0,3}(?:[-/ ]\d{2,8}\b|(?:\.\d\d){4}))"
)
"""How phone numbers are laid out, and other numbers seldom are."""

LABELLED_EMAIL = r"\be-?mail(?: address)?\s{0,2}:\s{0,4}\K[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,5}"
"""Even one whose domain was cut short."""

CARDS = (
    r"(?<=\b(?:card|cc)\b\D{1,20})\b\d(?:[- ]?\d){11,18}\b",  # Any issuer and length, if it is called a card.
    r"\b2[2-7]\d\d([- ]?)\d{4}\1\d{4}\1\d{4}\b",  # Mastercard's newer range.
    r"(?<![\w.])[2-6]\d{3}(?:(?:\.| {2,3}| - )\d{4}){3}(?!\.?\w)",
)
CPF = r"(?<![\w.])\d{3}\.\d{3}\.\d{3}-\d\d(?![-.]?\w)"
"""Brazil's taxpayer number."""

_BASE64 = "A-Za-z0-9+/="
PRIVATE_KEY = (
    rf"-----BEGIN (?:[A-Z0-9]{{1,12}} )?PRIVATE KEY(?: BLOCK)?-----(?:(?:(?!-----).)*+-----END [A-Z0-9 ]{{1,40}}-----"
    rf"|(?:(?:\s|\\n)*+[{_BASE64}]{{20,}}+)++)"
)
TOKEN_PREFIXES = r"AKIA|ASIA|gh[pousr]_|github_pat_|glpat-|xox|sk-|[sr]k_|whsec_|AIza|GOCSPX-|hf_|npm_|pypi-|SG\.|eyJ"
TOKENS = (
    r"(?:AKIA|(?<![A-Z0-9])ASIA)[A-Z0-9]{16}(?![A-Z0-9]{2})",  # AWS
    r"(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}|glpat-[\w-]{20,})",  # GitHub and GitLab
    r"\bxox[abeprs]-[A-Za-z0-9-]{16,}",  # Slack
    r"(?<![\w/-])sk-(?=[\w-]{0,40}[A-Z])(?=[\w-]{0,60}\d)[\w-]{20,}|\bsk-[A-Za-z0-9]{32,}",  # OpenAI and Anthropic
    r"\b(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",  # Stripe
    r"\b(?:AIza[\w-]{35}|GOCSPX-[\w-]{24,})",  # Google
    r"\b(?:(?:hf|npm)_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{50,})",
    r"\bSG\.[\w-]{20,24}\.[\w-]{39,50}",  # SendGrid
    r"(?<![\w-])eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]{10,}+",  # A JSON Web Token
    rf"\bBearer \K(?=[\w.~+/-]{{0,60}}\d)[{_BASE64}_.~-]{{20,}}(?<!\.)",
    rf"\bBasic \K(?=\S{{0,60}}[\d=])(?=\S{{0,60}}[a-z][A-Z])[{_BASE64}]{{16,}}",
)
_ASSIGNED = r"""[ \t"'\\\]]{0,4}(?:=>|:=|[:=])[ \t]{0,4}"""
_KEY_NAME = r"(?i:(?:api|access|secret|private|auth|account|client|license)[ _-]?key|token|secret)"
_PASSWORD_NAME = r"(?i:password|passwd|pwd)"
SETTINGS = (
    # A value must hold a digit and a letter, which leaves out most variables and placeholders.
    rf"""{_KEY_NAME}{_ASSIGNED}\\?["']?\K(?=[\w+/-]{{0,60}}\d)(?=[\d_+/-]{{0,60}}[A-Za-z])[{_BASE64}_-]{{16,512}}+(?![(\[])""",
    rf"""{_PASSWORD_NAME}{_ASSIGNED}\\?["']\K(?![$<{{%])(?=[^\s"']*[\d!@#&])[^\s"'\\]{{6,128}}+(?=\\?["'])""",
    rf"""{_PASSWORD_NAME}{_ASSIGNED}\K(?![$<{{%])(?=[\w!@#$%^*+-]*\d)[\w!@#$%^*+-]{{6,128}}+(?![(\[]|\.\w)""",
)
URL_PASSWORD = r"://[^\s/:@]{0,64}:\K(?![$<{%])[^\s/]{3,128}(?=@[\w\[])"
