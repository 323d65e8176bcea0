"""A stage is a module with a function of the entry's name, and a version."""

import re

import calve

VERSION = 1


@calve.stage(reads=["text"], writes={"citations": "long"}, per="document")
def citations(document: dict[str, str]) -> dict[str, int]:
    """Counts the numbered citations in each text, such as [12]."""
    return {"citations": len(re.findall(r"\[\d+\]", document["text"]))}
