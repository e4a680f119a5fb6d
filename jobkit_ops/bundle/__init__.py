"""Gathers everything that hosts need into one checksummed folder."""
