-- Train, validation or test, by a hash of one column, so that a document's split never depends on the others.
-- group: raw_content_id
-- validation: 0.01
-- test: 0.01
-- seed: 0
SELECT id, CASE
    WHEN least(:validation, :test) < 0 OR :validation + :test > 1
        THEN error('validation and test are shares, which together are at most 1.')
    WHEN place < :test THEN 'test'
    WHEN place >= 1 - :validation THEN 'validation'
    ELSE 'train'
END AS split -- Train, validation or test.
FROM (
    SELECT id, hash_fraction(coalesce(CAST(identifier(:group) AS VARCHAR), raw_content_id), :seed) AS place FROM documents
)
