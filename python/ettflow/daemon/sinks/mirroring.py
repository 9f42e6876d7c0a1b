"""Keeps a board in step with the alarms that are shown."""

import asyncio
import time

from ettflow.daemon.sinks.base import Board, Scene
from ettflow.daemon.sinks.courier import Courier

# Each showing reads every active alarm, so in a flood it takes at most this share of the time.
_BUSY_SHARE = 0.5


class Mirroring(Courier[Board]):
    async def _serve(self) -> None:
        async with self.options.open(self.name, self.broker) as display:
            while True:
                sources, began = self._around.sources(), time.monotonic()
                notices, looked = await self._notices(self.done)
                shown = filter(self.options.wants_alarm, await asyncio.to_thread(self._ledger.alarms.shown))
                wanted = [source for source in sources if source in (self.options.sources or [source])]
                await display.show(Scene(wanted, list(shown), notices))
                self.done = looked
                self._count_delivered(len(notices))
                await self._save()
                await asyncio.sleep((time.monotonic() - began) * (1 / _BUSY_SHARE - 1))
                stale = asyncio.create_task(display.until_stale())
                stale.add_done_callback(lambda _: self.wake())
                try:
                    while not (self.depth or stale.done()) and sources == self._around.sources():
                        self._wake.clear()
                        await self._rest(None)
                finally:
                    stale.cancel()
                if stale.done():
                    stale.result()
