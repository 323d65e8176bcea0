-- Chooses a control token for each assistant turn, for `control_tokens` to write. Needs `chat_signals`.
-- refuse: '[REFUSE]'
-- respond: '[RESPOND]'
SELECT id, list_transform(refusals, lambda declines: CASE WHEN declines THEN :refuse ELSE :respond END)
    AS control_token -- The token for each assistant turn.
FROM documents
