"""Makes jobkit_ops' functions available to the roles."""

from collections.abc import Callable
from typing import Any

from jobkit_ops import filters, preflight


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "docker_settings": filters.docker_settings,
            "pod_routes": filters.pod_routes,
            "preflight_report": preflight.report,
            "subject_alt_name": filters.subject_alt_name,
        }
