"""The web portal. It shows pages, and does everything through the client, with the token of the user who asks."""
