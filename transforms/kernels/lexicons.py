"""The English word lists of the built-in signals. Changing one changes results: raise its stage's VERSION."""


def _phrases(text: str) -> tuple[str, ...]:
    """A hyphen joins the words of a phrase."""
    return tuple(phrase.replace("-", " ") for phrase in text.split())


STOP_WORDS = _phrases("""
    a about above across after again against all almost along already also although always am among an and another any
    anyone anything are around as at be became because become becomes been before behind being below beside besides
    between beyond both but by can cannot could d did do does doing done down during each either else enough even ever
    every everyone everything except few for from further had has have having he hence her here hers herself him
    himself his how however i if in indeed instead into is it its itself just least less ll m many may me might more
    moreover most much must my myself near neither never no nobody none nor not nothing now of off often on once one
    only onto or other others otherwise our ours ourselves out over own per perhaps quite rather re s same several shall
    she should since so some someone something sometimes still such t than that the their theirs them themselves then
    there therefore these they this those though through throughout thus to together too toward towards under unless
    until up upon us ve very via was we well were what whatever when whenever where whereas whether which while who whom
    whose why will with within without would yet you your yours yourself
""")
PROMOTIONAL = _phrases("""
    act-now add-to-basket add-to-cart affordable bargain best-deal best-deals best-price best-prices best-selling
    bestseller book-now buy-now buy-online call-now call-today call-us cashback checkout clearance click-here
    competitive-prices contact-us coupon coupons customer-satisfaction discount discounted discounts don't-miss
    download-now exclusive-offer fast-delivery for-sale free-consultation free-delivery free-estimate free-quote
    free-shipping free-trial get-started get-yours giveaway great-deals guaranteed hassle-free high-quality hurry
    in-stock join-now limited-offer limited-time look-no-further low-prices lowest-price money-back must-have
    newsletter no-obligation on-sale order-now order-online order-today our-customers our-products our-services
    perfect-for perfect-gift promo register-now risk-free save-up-to shop-now sign-up special-offer special-offers
    subscribe top-quality top-rated unbeatable visit-our voucher we-offer we-specialize while-stocks-last
    while-supplies-last wide-range-of your-needs
""")
ACADEMIC = _phrases("""
    abstract analyses analysis analyzed approximately assessed associated-with assumption assumptions baseline
    bibliography characterized coefficient cohort compared-with conclusion conclusions confidence-interval consequently
    consistent-with corollary correlated correlation criteria defined-as demonstrate demonstrated denote denotes derived
    distribution doi empirical equation estimated et-al evaluated evidence-suggests experimental experiments findings
    framework furthermore hence hypotheses hypothesis ibid implications in-contrast in-this-paper investigate
    investigated it-follows lemma literature measured mechanism mechanisms methodology methods moreover observed
    parameter parameters peer-reviewed phenomena phenomenon proceedings proof proposition qualitative quantitative
    randomized regression respectively results-show results-suggest sample-size significant significantly statistical
    statistically theorem theoretical theory thesis this-study thus variables variance we-propose we-show whereas
""")
TOPICS = {
    "arts": _phrases("""
        actor actress album albums artist artists band cinema comedy composer concert drama exhibition fiction film
        films gallery guitar lyrics movie movies museum music musical novel opera orchestra painter painting paintings
        poem poet poetry screenplay sculpture singer song songs theater theatre
    """),
    "business": _phrases("""
        bank banks bonds business businesses ceo customers debt dividend earnings economic economy entrepreneur finance
        financial inflation interest-rates investment investments investor investors loan loans market marketing markets
        merger mortgage profit profits recession retail revenue sales shareholders startup startups stock stocks
    """),
    "computing": _phrases("""
        algorithm android api app apps browser bug cloud compiler computer computers cpu css database debug developer
        developers encryption github hardware html internet java javascript json laptop linux php programmer programming
        python runtime server servers software source-code sql user-interface users windows
    """),
    "education": _phrases("""
        campus classroom classrooms college colleges courses curriculum diploma education educational educators
        enrollment exam exams faculty graduation homework kindergarten learners lessons literacy pupils scholarship
        school schools semester student students teacher teachers teaching tuition tutor undergraduate
    """),
    "food": _phrases("""
        bake baked baking beer bread butter cake cheese chef chicken chocolate cook cooking cuisine delicious dessert
        dinner dish dishes dough flavor flavour flour garlic ingredients meal meals onion oven pasta recipe recipes
        restaurant salad sauce soup sugar tablespoon teaspoon vegetables wine
    """),
    "history": _phrases("""
        ancient archaeological archaeology archbishop army battle centuries century civilization colonial colony
        conquest dynasty emperor empire historian historians historical invasion king kingdom medieval middle-ages
        monarchy ottoman regiment reign renaissance revolution roman siege throne treaty world-war
    """),
    "law": _phrases("""
        appeal appellant arbitration attorney breach clause contract counsel court courts defendant defendants hereby
        herein hereunder indemnify infringement judge judgment jurisdiction jury lawsuit lawyer legal liability
        litigation patent petitioner plaintiff plaintiffs prosecutor provision provisions pursuant statute statutory
        subsection testimony thereof verdict
    """),
    "mathematics": _phrases("""
        algebra algebraic calculate calculus corollary denominator derivative divided-by equation equations fraction
        geometry integer integers integral isomorphism lemma mathematical mathematics matrix multiply polynomial
        prime-number probability proof remainder solve square-root subset theorem topology triangle vector
    """),
    "medicine": _phrases("""
        acute antibiotics blood cancer cardiac chronic clinical diabetes diagnosis disease diseases disorder doctor
        doctors dose drug drugs health hospital immune infection infections medical medication medicine nurse patient
        patients physician surgery surgical symptoms syndrome therapy treatment tumor vaccine virus
    """),
    "politics": _phrases("""
        ballot campaign candidate candidates congress conservative conservatives democracy democrat democratic democrats
        election elections government governor immigration lawmakers legislation liberal minister parliament policy
        political politicians politics poll president presidential republican republicans senate senator vote voters
        white-house
    """),
    "religion": _phrases("""
        allah bible biblical bishop buddha buddhism catholic christ christian christians church faith god gospel hindu
        holy islam jesus judaism mosque muslim pastor pray prayer priest prophet quran rabbi religion religious
        salvation scripture sin spiritual temple theology worship
    """),
    "science": _phrases("""
        astronomy atoms bacteria biology cells chemical chemistry climate dna ecosystem electron electrons enzyme
        evolution experiment fossil galaxy gene genes genetic laboratory molecular molecule molecules organisms
        particles physics planet protein proteins quantum researchers scientific scientists species telescope
    """),
    "sport": _phrases("""
        athlete athletes baseball basketball champion champions championship coach cricket football goalkeeper golf
        hockey league medal midfielder nba nfl olympic olympics playoff playoffs quarterback rugby scored semifinal
        soccer sport sports stadium striker teammates tennis touchdown tournament world-cup
    """),
    "travel": _phrases("""
        accommodation airline airport backpacking beach beaches camping cruise destination destinations flight flights
        hiking holidays hostel hotel hotels itinerary luggage passport resort sightseeing tour tourism tourist tourists
        tours travel travelers travellers trip vacation
    """),
}
