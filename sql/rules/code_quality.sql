-- Drops generated, minified and data files, by the limits of Codex and The Stack. It judges only the documents whose
-- content_type is code. Needs `code_signals`.
-- max_line_length: 1000
-- max_mean_line_length: 100
-- min_alphanumeric: 0.25
-- max_encoded_data: 0.5
SELECT id, CASE
    WHEN is_generated THEN 'generated_code'
    WHEN max_line_length > :max_line_length THEN 'long_line'
    WHEN mean_line_length > :max_mean_line_length THEN 'long_lines'
    WHEN alphanumeric_fraction < :min_alphanumeric THEN 'too_few_alphanumerics'
    WHEN encoded_data_fraction > :max_encoded_data THEN 'encoded_data'
END AS filter_reason
FROM documents
WHERE coalesce(content_type, text_format) = 'code'
