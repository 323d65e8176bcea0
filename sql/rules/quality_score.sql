-- A weighted mean of four measures from 0 to 1, with weights for each content type. Other types count as prose.
-- Needs `text_signals` and `content_signals`.
-- prose_length: 2
-- prose_variety: 3
-- prose_form: 3
-- prose_tone: 2
-- code_length: 4
-- code_variety: 5
-- code_form: 0
-- code_tone: 1
-- math_length: 3
-- math_variety: 3
-- math_form: 1
-- math_tone: 3
WITH measured AS (
    SELECT id,
        least(ln(1 + word_count) / ln(1001), 1) AS length,
        greatest(1 - 2 * greatest(duplicate_line_char_fraction, duplicate_5gram_char_fraction), 0) AS variety,
        (punctuated_line_fraction + 1 - short_line_fraction + least(alphabetic_fraction / 0.8, 1)) / 3 AS form,
        (1 + least(academic_density / 0.02, 1) - least(promotional_density / 0.02, 1)) / 2 AS tone,
        CASE content_type
            WHEN 'code' THEN [:code_length, :code_variety, :code_form, :code_tone]
            WHEN 'math' THEN [:math_length, :math_variety, :math_form, :math_tone]
            ELSE [:prose_length, :prose_variety, :prose_form, :prose_tone]
        END AS weights
    FROM documents
    WHERE word_count IS NOT NULL AND academic_density IS NOT NULL
)
SELECT id, round(
    (weights[1] * length + weights[2] * variety + weights[3] * form + weights[4] * tone)
    / nullif(weights[1] + weights[2] + weights[3] + weights[4], 0) * sign(length), 6
) AS quality_score -- A weighted mean of length, variety, form and tone, from 0 to 1.
FROM measured
