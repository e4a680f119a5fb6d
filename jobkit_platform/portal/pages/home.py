"""The first page: the visitor's jobs, what is free for them, and who holds which GPUs."""

from collections import defaultdict
from typing import NamedTuple

from aiohttp import web

from jobkit.client import Client
from jobkit.model import Json
from jobkit.model.status import FINISHED
from jobkit_platform.portal.charts import COLOURS
from jobkit_platform.portal.index import listed
from jobkit_platform.portal.pages.jobs import own_rows
from jobkit_platform.portal.visit import Visit, route

MAX_JOBS = 8


class Tile(NamedTuple):
    node: Json
    # Each is a job of the overview, and how many of this node's GPUs it holds.
    holders: list[tuple[Json, int]]
    sick: int
    free: int


def tiles(overview: Json) -> list[Tile]:
    holders: defaultdict[str, list[tuple[Json, int]]] = defaultdict(list)
    for job in overview["jobs"]:
        for node, gpus in job["gpus"].items():
            holders[node].append((job, gpus))
    found = []
    for node in sorted(overview["nodes"] + overview.get("elasticNodes", []), key=lambda node: node["name"]):
        left = max(0, node["gpus"] - node["foreign"] - sum(gpus for _, gpus in holders[node["name"]]))
        sick = min(left, node.get("sickGpus", 0))
        found.append(Tile(node, holders[node["name"]], sick, left - sick))
    return found


def granted(client: Client, overview: Json) -> Json:
    """Return the `clusters` and the `volumes` that the user may use."""
    notes = client.api.call("GET", client.api.namespace_path)["metadata"].get("annotations", {})
    names = notes.get("jobkit.dev/virtual-clusters", "default").split(",")
    return {
        "clusters": [name for name in overview["layout"]["virtualClusters"] if {name, "*"} & set(names)],
        "volumes": list(filter(None, notes.get("jobkit.dev/volumes", "").split(","))),
    }


@route("GET /")
def home(visit: Visit) -> web.Response:
    rows, overview = own_rows(visit), visit.client.sharing.overview()
    clusters, nodes, jobs = granted(visit.client, overview)["clusters"], tiles(overview), listed(rows)
    has_gpus = {name for name, sku in overview["layout"]["skus"].items() if sku["gpu"]}
    pooled = {node["name"] for node in overview["nodes"] if node["usable"]}
    return visit.page(
        "home.html",
        jobs=jobs[:MAX_JOBS],
        total=len(jobs),
        unfinished=sum(row.phase not in FINISHED for row in jobs),
        names={row.id: row.name for row in rows},
        shares=[it for it in overview["virtualClusters"] if it["name"] in clusters and it["granted"]],
        has_gpus=has_gpus,
        idle=sum(tile.free for tile in nodes if tile.node["name"] in pooled),
        waiting=overview["waiting"],
        tiles=nodes,
        colours={
            user: f"c{place % COLOURS}" for place, user in enumerate(sorted({it["user"] for it in overview["jobs"]}))
        },
    )
