"""For administrators: the queue, the nodes, and the log of who did what."""

from contextlib import suppress

from aiohttp import web

from jobkit.errors import InvalidJob, NotFound
from jobkit.model import UID_LABEL, elastic
from jobkit.model.health import NodeHealth
from jobkit_platform.portal import audit
from jobkit_platform.portal.pages.home import tiles
from jobkit_platform.portal.pages.jobs import everyones_rows, paged
from jobkit_platform.portal.visit import Audience, Visit, route

NODES = "/api/v1/nodes"


@route("GET /admin/queue", Audience.ADMINISTRATORS)
def queue(visit: Visit) -> web.Response:
    names = {row.id: row.name for row in everyones_rows(visit)}
    return visit.page("admin_queue.html", overview=visit.client.sharing.overview(), names=names)


@route("GET /admin/nodes", Audience.ADMINISTRATORS)
def nodes(visit: Visit) -> web.Response:
    by_name = {tile.node["name"]: tile for tile in tiles(visit.client.sharing.overview())}
    rows = [
        {
            "name": (name := node["metadata"]["name"]),
            "is_ready": any(
                (it["type"], it["status"]) == ("Ready", "True") for it in node["status"].get("conditions", [])
            ),
            "is_drained": node["spec"].get("unschedulable", False),
            "is_control": "node-role.kubernetes.io/control-plane" in node["metadata"].get("labels", {}),
            "health": NodeHealth.of(node),
            "tile": by_name.get(name),
        }
        for node in visit.as_administrator().api.call("GET", NODES)["items"]
    ]
    return visit.page("admin_nodes.html", nodes=rows)


@route("POST /admin/nodes/{name:[a-z0-9][-a-z0-9.]*}", Audience.ADMINISTRATORS)
def drain_or_undrain(visit: Visit) -> web.Response:
    """The scheduler takes an eviction for a halt, so each job saves first."""
    api, name, action = visit.as_administrator().api, visit.name, visit.text("action")
    if action not in ("drain", "undrain"):
        raise InvalidJob("Choose Drain or Undrain.")
    consequence = "Its jobs save, halt, and go back to the queue. It gets no new jobs until it is undrained."
    if action == "drain" and (question := visit.confirm(f"Drain {name}?", consequence, "Drain", "/admin/nodes")):
        return question
    api.call("GET", f"{NODES}/{name}")
    visit.log(f"{action}ed", name)
    api.call("PATCH", f"{NODES}/{name}", {"spec": {"unschedulable": action == "drain"}})
    for label in (UID_LABEL, elastic.JOB_LABEL) if action == "drain" else ():
        for pod in api.call("GET", "/api/v1/pods", labelSelector=label, fieldSelector=f"spec.nodeName={name}")["items"]:
            metadata = {key: pod["metadata"][key] for key in ("namespace", "name")}
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
            with suppress(NotFound):
                api.call("POST", "/api/v1/namespaces/{namespace}/pods/{name}/eviction".format_map(metadata), eviction)
    return visit.redirect(
        "/admin/nodes", f"{name} gets no new jobs." if action == "drain" else f"{name} takes jobs again."
    )


@route("GET /admin/log", Audience.ADMINISTRATORS)
def log(visit: Visit) -> web.Response:
    wanted = visit.text("q").casefold()
    entries = [it for it in audit.entries(visit.as_administrator().api) if wanted in " ".join(it.values()).casefold()]
    shown, pages = paged(visit, len(entries))
    return visit.page("admin_log.html", entries=entries[shown], pages=pages)
