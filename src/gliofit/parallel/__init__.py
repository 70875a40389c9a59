"""Ranks: getting them, handing them work, and stopping them. Nothing here knows what the work is."""
