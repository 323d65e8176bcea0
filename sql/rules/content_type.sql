-- Tells code and maths from prose, where the source has not. Needs `content_signals`.
-- min_code_lines: 0.25
-- min_math_density: 0.03
-- overwrite: false
SELECT id, CASE
    WHEN text_format = 'code' THEN 'code'
    WHEN code_line_fraction >= :min_code_lines THEN 'code'
    WHEN math_density >= :min_math_density THEN 'math'
    ELSE 'prose'
END AS content_type
FROM documents
WHERE content_type IS NULL OR :overwrite
