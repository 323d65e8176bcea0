# A corpus for a clinical assistant, from 22 sources. It needs calve[models,pii]. In this folder:
#     calve run job.yaml
#     calve export out --job job.yaml
# The data is made up and model-written, to give each stage something to do. It is not medical advice.
corpus: clinical
# Ingest validates each record and converts it from its format. What it cannot read, it counts under a reason.
sources:
  - {name: guidelines, path: data/guidelines.jsonl, columns: {year: CAST(year AS INT)}, license: CC0-1.0}
  - {name: guidelines_mirror, path: data/guidelines_mirror.jsonl}
  - {name: abstracts, path: data/abstracts.json, fields: {text: "title || '. ' || abstract"}}
  - {name: trials, path: data/trials.csv, fields: {text: summary, source_id: trial}, columns: {status: status}}
  - {name: glossary, path: data/glossary.tsv, fields: {text: "term || ' is ' || meaning"}}
  - {name: leaflets, path: data/leaflets}
  - {name: clinic_site, path: data/clinic_site}
  - {name: handbook, path: data/handbook}
  - {name: lectures, path: data/lectures}
  - {name: calculators, path: data/calculators}
  - {name: discharge_notes, path: data/discharge_notes}
  - {name: scanned_notes, path: data/scanned_notes}
  - {name: forum, path: data/forum.jsonl, fields: {text: post.body}, max_bad_records: 1}
  - {name: news, path: data/news.jsonl}
  - {name: translations, path: data/translations.jsonl}
  - {name: revision_cards, path: data/revision_cards.jsonl}
  - {name: calculations, path: data/calculations.jsonl, content_type: math}
  - {name: patient_questions, path: data/patient_questions.jsonl}
  - {name: nurse_dialogues, path: data/nurse_dialogues.json}
  - {name: instructions, path: data/instructions.json}
  - {name: refusals, path: data/refusals.jsonl}
  - {name: preferences, path: data/preferences.jsonl}
stages:
  - use: extract
  - use: normalize
  - use: c4_clean
    with: {end_punctuation: false}
    where: text_format IN ('text', 'html')
  - use: pii
  - use: exact_dedup
    with: {prefer: year DESC}
  - use: language
  - use: english
    where: text_format <> 'code'
  - use: text_signals
  - use: readability
  - use: chat_signals
  - use: content_signals
  - use: content_type
  - name: current
    drop: year < 2000 OR status = 'withdrawn'
  - use: decontaminate
    with: {benchmarks: [exam.jsonl]}
  - use: quality_score
  - name: coarse
    keep: quality_score > 0.5 AND word_count >= 15 AND promotional_density < 0.1
  - use: near_dedup
    with: {prefer: year DESC}
  - use: split
  - use: perplexity
    with: {model: distilbert/distilgpt2}
  - use: toxicity
  - sql: final_quality.sql
  - use: topic
  - use: difficulty
  - use: refusal_token
  - use: control_tokens
audits:
  - {stage: final_quality, max_dropped: 0.2}
exports:
  assistant:
    format: mds
    tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct
    special_tokens: ["[REFUSE]", "[RESPOND]"]
    by: [category, content_type]
    columns: [split, topic, difficulty]
