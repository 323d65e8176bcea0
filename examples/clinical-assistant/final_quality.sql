-- The models' verdict. Code and formulas surprise a model of prose, so only prose is judged by perplexity.
-- max_toxicity: 0.5
-- max_perplexity: 500
SELECT id, CASE
    WHEN toxicity_error IS NOT NULL OR perplexity_error IS NOT NULL THEN 'not_scored'
    WHEN toxicity > :max_toxicity THEN 'toxic'
    WHEN content_type = 'prose' AND perplexity > :max_perplexity THEN 'garbled'
END AS filter_reason
FROM documents
