-- A rough reading level, from the length of sentences.
-- long_sentence: 16
SELECT id, CASE WHEN word_count / sentence_count > :long_sentence THEN 'harder' ELSE 'easier' END AS reading_level
FROM documents
