-- Keeps English. Needs `language`.
-- min_score: 0.65
SELECT id, 'not_english' AS filter_reason
FROM documents
WHERE language IS DISTINCT FROM 'en' OR language_score <= :min_score
