"""Reads the usual shapes of chat and preference data into the one that `calve.tables.chats` describes."""
