# Install the plug-in first: pip install ./examples/plugin
corpus: papers
sources:
  - {name: glaciers, path: data/glaciers.ris}
  - {name: rivers, path: data/rivers.ris}
stages:
  - use: citations
  - {name: readable, keep: citations < 4}
exports:
  papers: {format: jsonl_gz, columns: [citations], readers: 2}
