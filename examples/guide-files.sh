#!/usr/bin/env bash
# Fills the current folder with made-up files, under the names that the guides in docs/guides use for your own.
set -euo pipefail
examples=$(dirname "$0")
clinic=$examples/clinical-assistant

mkdir crawl incoming trusted chats notes evals
cp "$examples"/quickstart/data/pages.jsonl crawl/march.jsonl
cp "$examples"/tutorial/library/articles.jsonl incoming/april.jsonl
cp -r "$examples"/tutorial/library/{articles.jsonl,harbour-rules.pdf,site} trusted
cp "$clinic"/data/{patient_questions.jsonl,nurse_dialogues.json,instructions.json,preferences.jsonl} chats
cp "$clinic"/data/{revision_cards.jsonl,discharge_notes/1.txt} notes
cp "$clinic"/exam.jsonl evals
