"""Reads the kinds of job that Kubernetes and its operators have."""
