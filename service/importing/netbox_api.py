"""Fetches NetBox's lists. It only sends GET, and only to the configured host."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlencode, urlsplit

from hallsight.errors import LimitError, SourceError
from hallsight.pipeline.failures import status_failure, timeout_failure
from hallsight.receivers.rest import Client, Clients, RestSettings, parse_json
from hallsight.service.importing import netbox_json
from hallsight.service.importing.netbox_objects import Inventory
from hallsight.service.importing.netbox_settings import NetboxSettings

MOST_PAGES = 10_000  # of one list
MOST_OBJECTS = 2_000_000
_PAGE = 1000
_PLACE_FILTERS = ("site", "site_id", "region", "region_id", "site_group", "site_group_id")
Query = list[tuple[str, str]]


async def fetch_netbox(url: str, settings: NetboxSettings) -> Inventory:
    """`url` is NetBox's address, its API's, or that of a list of devices with its filters."""
    parts = urlsplit(url)
    root = re.sub(r"(/api(/.*)?|/dcim/devices/?|/)$", "", parts.path)
    filters = [(key, value) for key, value in parse_qsl(parts.query) if key not in ("limit", "offset", "brief")]
    filters += [(key, value) for key, values in settings.filters.items() for value in values]
    token = settings.token.get_secret_value()
    scheme = "" if " " in token else "Bearer " if token.startswith("nbt_") else "Token "
    clients = Clients(RestSettings.model_construct(tls=settings.tls))
    client = clients.client(url, headers={"Authorization": scheme + token} if token else None)
    reader = _Reader(client, f"{root}/api/dcim", settings.timeout)
    try:
        await reader.read("devices", [*filters, ("exclude", "config_context")], needed=True)
        places = [(key, value) for key, value in filters if key in _PLACE_FILTERS]
        for name in ("racks", "locations", "power-panels", "power-feeds"):
            await reader.read(name, places)
        for name in ("cooling-sources", "cooling-feeds", "cooling-intakes"):  # older releases answer 404
            await reader.read(name, places)
        await reader.read("cables", [(key, value) for key, value in places if key in ("site", "site_id")])
        # Ports are many, and add to the cables only where those pass through patch panels, or may not be read.
        types = {end.type for each in reader.inventory.connections for end in (*each.a, *each.b)}
        if "powerport" not in types:
            await reader.read("power-ports", [*places, ("cabled", "true")])
        if "interface" not in types or types & {"frontport", "rearport"}:
            await reader.read("interfaces", [*places, ("cabled", "true")])
    finally:
        await client.close()
    if filters != places:  # the other lists were not narrowed as the devices were
        reader.inventory.lists.add("filtered")
    return reader.inventory


class _Reader:
    def __init__(self, client: Client, prefix: str, timeout: float) -> None:
        self._client, self._prefix, self._timeout = client, prefix, timeout
        self.inventory = Inventory()

    async def read(self, name: str, query: Query, *, needed: bool = False) -> None:
        asked, seen, fetched = urlencode([*query, ("limit", _PAGE)]), set[str](), 0
        total = 0
        while True:
            status, body = await self._get(f"{self._prefix}/{name}/?{asked}")
            if status in (403, 404) and not needed and not seen:
                if status == 403:
                    self.inventory.warnings.append(f"The token may not view {name}, so the map lacks what they tell")
                    self.inventory.lists |= set() if name.startswith("cooling") else {"refused"}
                return
            if status != 200:
                raise _failure(status, name, body)
            results, count, onward = await asyncio.to_thread(self._add, name, body)
            if count < total:  # pages go by offset, so a deletion moves an unread object onto a page that was read
                raise SourceError("changed", f"some of its {name} were deleted while they were read; try again")
            total = count
            seen.add(asked)
            fetched += results
            if not onward:
                return
            # Behind a proxy, `next` often names the wrong scheme or host, so only its query is used.
            asked = str(onward).partition("?")[2]
            if asked in seen or not results:
                raise SourceError("malformed", f"its pages of {name} go round in a circle")
            if len(seen) >= MOST_PAGES or fetched > MOST_OBJECTS:
                limit = f"{MOST_PAGES:,} pages or {MOST_OBJECTS:,} objects"
                raise LimitError("pages", f"its {name} come to over {limit}; narrow them with `filters`")

    def _add(self, name: str, body: bytes) -> tuple[int, int, object]:
        """How many objects this page has, how many all pages have (0 if it does not say), and the next page."""
        page = parse_json(body)
        if not isinstance(page, Mapping) or not isinstance(results := page.get("results"), Sequence):
            raise SourceError("malformed", f"the reply is not NetBox's list of {name}; check the address")
        netbox_json.add(name, [each for each in results if isinstance(each, dict)], self.inventory)
        count = page.get("count")
        return len(results), count if isinstance(count, int) else 0, page.get("next")

    async def _get(self, link: str) -> tuple[int, bytes]:
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._client.request("GET", link)
        except TimeoutError:
            raise timeout_failure(self._timeout) from None
        return reply.status, reply.body


def _failure(status: int, name: str, body: bytes) -> SourceError:
    if status in (401, 403):
        return SourceError("auth", f"it refused to list {name} (HTTP {status}); give a `token` that may view them")
    if status == 400 and (keys := re.findall(rb'"(\w{1,40})": ?\[', body[:1000])):
        return SourceError(
            "status", f"it refused the filter {b', '.join(keys).decode()} (HTTP 400); give slugs, not names"
        )
    return status_failure(status)
