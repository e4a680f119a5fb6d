"""The directories that people sign in with. Each raises Unavailable when it gives no clear answer."""
