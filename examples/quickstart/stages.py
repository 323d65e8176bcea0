import re
from typing import Any

import calve

QUANTITY = re.compile(r"\d+ (?:hours|grams|metres|kilometres)")


@calve.stage(reads=["text"], writes={"quantities": ("long", "Numbers that have a unit.")}, per="document")
def count_quantities(document: dict[str, Any]) -> dict[str, int]:
    return {"quantities": len(QUANTITY.findall(document["text"]))}
