"""Presidio's own engine, set up to run offline on whole texts."""

from pathlib import Path
from typing import Any

import tldextract
from presidio_analyzer import AnalyzerEngine, predefined_recognizers
from presidio_analyzer.nlp_engine import NerModelConfiguration, NoOpNlpEngine, SpacyNlpEngine

from calve.transforms.pii.kinds import NATIONAL_ID
from calve.transforms.pii.windows import Span

NATIONAL_IDS = ("US_SSN", "US_ITIN", "UK_NINO", "ES_NIF", "ES_NIE", "IT_FISCAL_CODE", "FI_PERSONAL_IDENTITY_CODE")


def engine(model: Path | None = None) -> Any:
    """Its default recognizers for English. With a spaCy pipeline it also scores by context."""
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    if model and (model / "config.cfg").is_file():
        models = [{"lang_code": "en", "model_name": str(model)}]
        defaults = NerModelConfiguration()
        labels = {**defaults.model_to_presidio_entity_mapping, "FAC": "LOCATION"}  # As in its default.yaml.
        nlp = SpacyNlpEngine(models, NerModelConfiguration(model_to_presidio_entity_mapping=labels))
        return AnalyzerEngine(nlp_engine=nlp)
    analyzer = AnalyzerEngine(nlp_engine=NoOpNlpEngine(models=[{"lang_code": "en", "model_name": "no_op"}]))
    if model:
        analyzer.registry.add_recognizer(predefined_recognizers.HuggingFaceNerRecognizer(model_name=str(model)))
    return analyzer


def other_national_ids() -> Any:
    """An engine for those of calve's default kinds that Presidio's leaves out."""
    analyzer = engine()
    names = ("UkNino", "EsNif", "EsNie", "ItFiscalCode", "FiPersonalIdentityCode")
    recognizers = [getattr(predefined_recognizers, f"{name}Recognizer")(supported_language="en") for name in names]
    analyzer.registry.recognizers = recognizers
    return analyzer


def spans_of(analyzer: Any, text: str) -> list[tuple[Span, float]]:
    """With their scores, and under calve's names for the kinds."""
    return [
        (
            Span(found.start, found.end, NATIONAL_ID if found.entity_type in NATIONAL_IDS else found.entity_type),
            found.score,
        )
        for found in analyzer.analyze(text, language="en")
    ]
