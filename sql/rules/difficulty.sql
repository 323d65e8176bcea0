-- Easy, medium or hard, by reading grade and by how scholarly the words are. Needs `readability` and `content_signals`.
-- easy_below_grade: 8
-- hard_from_grade: 14
-- hard_from_academic_density: 0.02
SELECT id, CASE
    WHEN flesch_kincaid_grade IS NULL THEN NULL
    WHEN flesch_kincaid_grade >= :hard_from_grade OR academic_density >= :hard_from_academic_density THEN 'hard'
    WHEN flesch_kincaid_grade < :easy_below_grade THEN 'easy'
    ELSE 'medium'
END AS difficulty -- Easy, medium or hard to read.
FROM documents
