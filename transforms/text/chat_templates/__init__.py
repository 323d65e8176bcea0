"""Writes chats through Jinja chat templates, and finds out what became of each message."""
