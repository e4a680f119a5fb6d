"""This program writes the routes of served models to a file for the gateway."""
