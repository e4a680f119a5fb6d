"""Each module here adds the routes of some pages."""

from jobkit_platform.portal.pages import (
    actions,
    admin_cluster,
    admin_users,
    apps,
    files,
    home,
    job,
    jobs,
    logs,
    profile,
    sign_in,
    submit,
    terminal,
    transfers,
    usage,
)
from jobkit_platform.portal.visit import ROUTES

__all__ = [
    "ROUTES",
    "actions",
    "admin_cluster",
    "admin_users",
    "apps",
    "files",
    "home",
    "job",
    "jobs",
    "logs",
    "profile",
    "sign_in",
    "submit",
    "terminal",
    "transfers",
    "usage",
]
