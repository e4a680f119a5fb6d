"""Bare hosts on this machine: systemd under runc, on a network with no way out."""
