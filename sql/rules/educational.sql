-- Keeps pages that teach. A grade of 3 begins at a raw score of about 2.5. Needs `fineweb_edu`.
-- min_grade: 3
SELECT id, 'not_educational' AS filter_reason
FROM documents
WHERE edu_int_score IS NULL OR edu_int_score < :min_grade
