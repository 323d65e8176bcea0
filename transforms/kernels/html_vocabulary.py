"""What tags, and the words in class names, say about an element. Each meaning is one bit."""

# How a tag behaves.
BLOCK, VOID, RAW, SKIP, PRE, CELL, LINK, HEADING, TITLE, SECTION = (1 << bit for bit in range(10))
# What an element holds.
CHROME, EXTRA, COMMENTS, HIDDEN, MAIN, BODY, CODE, STATE = (1 << bit for bit in range(10, 18))
# What an attribute does.
NAMES, ID, SCHEMA, STYLE, HIDES, HREF = (1 << bit for bit in range(18, 24))
# What a tag costs the parser.
FORMATTING, FLAT, LIST, ITEM, LISTED, FOREIGN = (1 << bit for bit in range(24, 30))

TAGS = {
    BLOCK: """address article aside blockquote body br caption center dd details dialog dir div dl dt fieldset
        figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main menu nav ol p
        plaintext pre search section summary table tbody td tfoot th thead tr ul xmp""",
    VOID: "area base basefont bgsound br col embed frame hr img input keygen link meta param source track wbr",
    RAW: "script style iframe noembed noframes textarea title xmp",
    SKIP: """script style iframe noembed noframes svg template select textarea datalist title audio video canvas
        object rp rt annotation annotation-xml""",
    PRE: "pre listing xmp plaintext",
    CELL: "td th",
    LINK: "button",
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
    EXTRA: "form figcaption label",
    HIDDEN: "noscript",
    MAIN: "main article",
    CODE: "pre code",
}

ATTRIBUTES = {NAMES: "class role itemprop", ID: "id", SCHEMA: "itemprop", STYLE: "style", HIDES: "hidden", HREF: "href"}

# Names are split at punctuation and at capitals. A word is also looked up joined to the one before it.
WORDS = {
    CHROME: """nav navbar navigation menu menubar submenu megamenu footer sidebar breadcrumb breadcrumbs cookie cookies
        consent gdpr modal popup dialog drawer offcanvas contentinfo complementary masthead topbar siteheader
        pagination pager toolbar copyright""",
    EXTRA: """share sharing social related recommended recommendations popular trending newsletter subscribe
        subscription signup login ad ads advert advertisement sponsor sponsored promo cta author byline bio meta tags
        toc tableof caption credit disclaimer disclosure signature feedback readmore readnext prev previous""",
    COMMENTS: "comment comments commentlist respond disqus",
    HIDDEN: "sronly visuallyhidden screenreader tooltip katexmathml",
    MAIN: "main maincontent",
    BODY: """articlebody articlecontent articletext entrycontent postcontent postbody posttext storybody storycontent
        blogcontent contentbody markdown prose""",
    # These start a name that describes the page's state or topic, not the element: "has-sidebar", "tag-social".
    STATE: "has with no is tag category without",
}
