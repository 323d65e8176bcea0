# Run with: calve test examples/quickstart
job: job.yaml
stages: [takedown, text_signals, count_quantities, reading_level]
tests:
  - name: a page that was taken down goes
    rows:
      - {url: "https://example.org/pencils", text: Pencils are made of cedar.}
      - {url: "https://example.org/bread", text: Mix 500 grams of flour. Wait 2 hours.}
    expect:
      - {filter_reason: takedown}
      - {is_valid: true, quantities: 2, reading_level: easier}
  - name: long sentences are harder
    set: {reading_level.long_sentence: 4}
    rows: [{text: Pencils are made of cedar.}]
    expect: [{reading_level: harder}]
