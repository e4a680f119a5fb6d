"""Reads every kind of job file. Programs reach this package through `jobkit.formats`."""
