-- Drops the chats and preference pairs that would teach a model the wrong form. Needs `chat_signals`.
-- max_repeated_answers: 0
-- max_template_markers: 0
-- drop_ai_disclaimers: false
-- keep_plain_text: false
SELECT id, CASE
    WHEN message_count IS NULL THEN CASE WHEN NOT :keep_plain_text THEN 'not_a_chat' END
    WHEN NOT ends_with_answer THEN 'no_final_answer'
    WHEN empty_messages > 0 THEN 'empty_message'
    WHEN NOT roles_alternate THEN 'roles_out_of_order'
    WHEN has_equal_sides THEN 'equal_sides'
    WHEN repeated_answers > :max_repeated_answers THEN 'repeated_answer'
    WHEN template_markers > :max_template_markers THEN 'template_markers'
    WHEN :drop_ai_disclaimers AND ai_disclaimers > 0 THEN 'ai_disclaimer'
END AS filter_reason
FROM documents
