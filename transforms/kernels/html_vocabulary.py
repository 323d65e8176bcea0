"""What tags, styles and the words in class names say about an element. Each meaning is one bit."""

from itertools import count, islice

_bits = (1 << bit for bit in count())
# How a tag behaves.
BLOCK, VOID, RAW, SKIP, PRE, SPACED, LINK, HEADING, TITLE, SECTION = islice(_bits, 10)
TABLE, CELL, HEADER_CELL, LIST, ITEM, IMAGE, CONTROL, ASIDE = islice(_bits, 8)
# What an element holds.
CHROME, EXTRA, AMBIGUOUS, OF_LINKS, CAPTION, COMMENTS, HIDDEN, SPOKEN, PANEL = islice(_bits, 9)
MAIN, BODY, CODE, NOTICE, POST, QUESTION = islice(_bits, 6)
# What calve's notation spells out.
RAISED, LOWERED, STRUCK, FRACTION, PART, NOTE, GUTTER, FORMULA, TICK_BOX, SYMBOLS = islice(_bits, 10)
# What means something only in some places.
STATE, TEX, SCRIPTED_TEX, ALT, HREF, FRAGMENT, SETTINGS = islice(_bits, 7)
MONOSPACE, TINY, TOOLTIP, CODE_CELL, SHOWS, LINE, INDEX = islice(_bits, 7)
# What a tag costs the parser.
FORMATTING, FLAT, LISTED, FOREIGN = islice(_bits, 4)
# What an attribute does. These bits are never an element's.
_uses = (1 << bit for bit in count())
NAMES, ID, SCHEMA, ROLE, STYLE, TYPE, SOURCE = islice(_uses, 7)
DESCRIBES, LEADS, HIDES, HOLDS_TEX, COUNTS, FACE, DETAILS = islice(_uses, 7)

FURNITURE = CHROME | EXTRA | AMBIGUOUS | CAPTION

TAGS = {
    BLOCK: """address article aside blockquote body br caption center dd details dialog dir div dl dt fieldset
        figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main menu nav ol p
        plaintext pre search section summary table tbody td tfoot th thead tr ul xmp""",
    VOID: "area base basefont bgsound br col embed frame hr img input keygen link meta param source track wbr",
    RAW: "script style iframe noembed noframes textarea title xmp",
    SKIP: """script style iframe noembed noframes svg template select textarea datalist title audio video canvas
        object rp rt mjx-math""",
    PRE: "pre listing xmp plaintext",
    TABLE: "table",
    CELL: "td th",
    HEADER_CELL: "th",
    LINK: "button",
    CONTROL: "button input select textarea",
    IMAGE: "img",
    ASIDE: "aside",
    HEADING: "h1 h2 h3 h4 h5 h6",
    TITLE: "h1",
    SECTION: "section",
    FORMATTING: "a b big code em font i nobr s small strike strong tt u",
    FLAT: "p td th tr tbody thead tfoot colgroup option html head body",  # They nest only by way of other tags.
    LIST: "ul ol dl",
    ITEM: "li dd dt",
    LISTED: "option template",  # Each costs time in proportion to the number before it.
    FOREIGN: "svg math",
    CHROME: "nav footer aside dialog menu search",
    EXTRA: "form label",
    CAPTION: "figcaption",
    HIDDEN: "noscript",
    MAIN: "main article",
    CODE: "code kbd samp tt",
    RAISED: "sup",
    LOWERED: "sub",
    STRUCK: "del s strike",
    FORMULA: "math m:math mml:math",
}

ATTRIBUTES = {
    NAMES: "class role itemprop epub:type",
    ID: "id",
    SCHEMA: "itemprop",
    ROLE: "role",
    STYLE: "style",
    TYPE: "type",
    SOURCE: "src",
    DESCRIBES: "alt",
    LEADS: "href",
    HIDES: "hidden",
    HOLDS_TEX: "data-latex data-tex",
    FACE: "face",
    COUNTS: "colspan rowspan value",
    DETAILS: "start reversed checked display alttext encoding open close linethickness itemtype property",
}

# A declaration, or one word of its value, by its letters and digits alone.
STYLES = {
    HIDDEN: "displaynone visibilityhidden visibilitycollapse msohideall left9999px left10000px left999em",
    TINY: "fontsize0 fontsize0px fontsize0pt fontsize0em",
    STRUCK: "linethrough",
    RAISED: "verticalalignsuper",
    LOWERED: "verticalalignsub",
    PRE: "whitespacepre",
    SPACED: "whitespaceprewrap whitespacebreakspaces whitespacepreline",
    MONOSPACE: "monospace",
    SYMBOLS: "fontfamilysymbol",
    GUTTER: "userselectnone",
}

# Whole class names. One that hides an element counts only if no other shows it on some screens.
CLASSES = {
    HIDDEN: "hidden hide dnone ishidden displaynone",
    LINE: "line codeline tokenline",
    RAISED: "sup super",
    INDEX: "sub",
    STRUCK: "strike struck",
}

# Names are split at punctuation and at capitals. A word is also looked up joined to the one before it.
WORDS = {
    CHROME: """nav navbar navigation menu menubar submenu megamenu footer sidebar breadcrumb breadcrumbs cookie cookies
        consent gdpr modal popup dialog drawer offcanvas contentinfo complementary masthead topbar siteheader
        pagination pager toolbar copyright""",
    EXTRA: """sharing newsletter subscribe signup login ad ads advert advertisement sponsored promo byline toc tableof
        disclaimer disclosure signature readmore readnext prev pullquote postdate postinfo postprofile userinfo
        timestamp recentposts morestories paywall""",
    # These name furniture as a rule, but are also words for what a text is about.
    AMBIGUOUS: """share social related recommended recommendations popular trending subscription sponsor cta author bio
        meta tags feedback previous tooltip""",
    # Furniture of these kinds is made of links.
    OF_LINKS: """nav navbar navigation menu menubar submenu breadcrumb breadcrumbs drawer pagination pager toc tableof
        share sharing social tags prev previous cta""",
    CAPTION: "caption credit",
    COMMENTS: "comment comments commentlist respond disqus",
    HIDDEN: "sronly visuallyhidden screenreader tooltiptext tooltipcontent tooltipinner katexhtml jaxpreview",
    PANEL: "tabpanel tabpane tabcontent accordion collapse collapsible faq spoiler",
    SHOWS: "dsm dmd dlg dxl",
    TOOLTIP: "tooltip",
    MAIN: "main maincontent",
    BODY: """articlebody articlecontent articletext entrycontent postcontent postbody posttext storybody storycontent
        blogcontent contentbody markdown prose""",
    NOTICE: "admonition note warning caution danger important tip hint callout footnote footnotes endnotes",
    POST: "post postbody message answer question reply comment",
    QUESTION: "question",
    SPOKEN: "sronly visuallyhidden screenreader",
    RAISED: "superscript",
    LOWERED: "subscript",
    STRUCK: "strikethrough linethrough strikeout oldprice priceold",
    FRACTION: "frac sfrac fraction",
    NOTE: "footnote noteref fnref footnoteref fn reference citation",
    GUTTER: "lineno linenos linenum linenumber linenumbers ln lnt gutter blobnum",
    CODE_CELL: "code",
    TEX: "tex latex mimetex mathtex math equation",
    # These are values of `type`.
    SCRIPTED_TEX: "mathtex",
    TICK_BOX: "checkbox radio",
    # These start a name that describes the page's state or topic, not the element: "has-sidebar", "tag-social".
    STATE: "has with no is tag category without",
}
