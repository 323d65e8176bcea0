-- Keeps one of the chats that give the same answers to the same questions, and none of those that disagree on which
-- side is better or on their label. Needs `chat_signals`.
SELECT id, CASE WHEN NOT is_disputed THEN nullif(first, id) END AS duplicate_of, CASE
    WHEN is_disputed THEN 'contradictory_preference'
    WHEN id <> first THEN 'duplicate_chat'
END AS filter_reason
FROM (
    SELECT id, min(id) OVER same AS first,
        coalesce(min(chosen_key) OVER same <> max(chosen_key) OVER same, false) AS is_disputed
    FROM documents
    WHERE chat_key IS NOT NULL
    WINDOW same AS (PARTITION BY chat_key)
)
