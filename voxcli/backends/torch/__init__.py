"""The backends that need torch, and what they share."""
