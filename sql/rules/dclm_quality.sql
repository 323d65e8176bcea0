-- DCLM's cut, which kept about a tenth of their pool and will keep another share of yours.
-- Needs a `fasttext` stage named dclm.
-- min_score: 0.018112
SELECT id, 'low_dclm_score' AS filter_reason
FROM documents
WHERE dclm_score IS NULL OR dclm_score < :min_score
