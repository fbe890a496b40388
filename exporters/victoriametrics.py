"""VictoriaMetrics, through its JSON-lines import, which every release has."""

import logging
from collections.abc import Iterator, Sequence

from hallsight.exporters.http import Poster, shown, url_secrets, with_path
from hallsight.exporters.outcome import TAKEN, Outcome
from hallsight.exporters.plain_samples import retrying_server_errors
from hallsight.exporters.sending import QueuedExporter, Signal
from hallsight.exporters.settings import SendingSettings
from hallsight.model.event import Item
from hallsight.model.frame import Frame
from hallsight.pipeline.components import Context
from hallsight.pipeline.settings import Url
from hallsight.wire import halving, victoria_writer
from hallsight.wire.payload import Payload
from hallsight.wire.profiles import Naming

log = logging.getLogger(__name__)

_IMPORT = "/api/v1/import"
_MAX_REQUEST_BYTES = 4 * 2**20


class VictoriaMetricsSettings(SendingSettings):
    endpoint: Url
    naming: Naming = "prometheus"

    def url(self) -> str:
        whole = shown(self.endpoint).rstrip("/").endswith(_IMPORT)
        return with_path(self.endpoint, "" if whole else _IMPORT)

    def secrets(self) -> list[str]:
        return [*super().secrets(), *url_secrets(self.endpoint)]


class VictoriaMetricsExporter(QueuedExporter[VictoriaMetricsSettings]):
    """It stores no logs, so events are skipped."""

    settings_type = VictoriaMetricsSettings
    largest_batch = 1_000_000  # so that a backlog goes with several samples a line
    _poster: Poster | None = None
    _warned = False

    def __init__(self, settings: VictoriaMetricsSettings, context: Context) -> None:
        super().__init__(settings, context, {"metrics": shown(settings.url())})

    async def start(self) -> None:
        self._poster = Poster(self.settings.url(), "application/json", self.settings)

    def encode(self, signal: Signal, items: Sequence[Item]) -> Iterator[Payload]:
        frames = [item for item in items if isinstance(item, Frame)]
        if len(frames) < len(items) and not self._warned:
            self._warned = True
            log.warning("%s: forwarded histograms and summaries are dropped; send them over OTLP", self.context.name)
        return victoria_writer.requests(frames, self.settings.naming, _MAX_REQUEST_BYTES)

    def halves(self, signal: Signal, request: Payload) -> Sequence[Payload]:
        return halving.of_lines(request, victoria_writer.samples_in)

    async def send(self, signal: Signal, body: bytes) -> Outcome:
        assert self._poster, "the exporter was not started"
        return retrying_server_errors(await self._poster.post(body, lambda _: TAKEN))

    async def disconnect(self) -> None:
        if self._poster:
            await self._poster.close()
