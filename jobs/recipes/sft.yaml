# Hygiene for chats and preference pairs. It needs the extra `pii`.
stages:
  - use: chat_signals
  - use: chat_hygiene
  - use: chat_dedup
  - use: pii
