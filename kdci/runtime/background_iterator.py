"""Converts a callback-based producer on a background thread into an iterator."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from kdci.runtime.resources import Resources
from kdci.runtime.step_log import StepLog
from kdci.runtime.threads import TICK_SECONDS, CancelledError


class _CancellableStepLog(StepLog):
    def __init__(self) -> None:
        super().__init__()
        self.stop_event = threading.Event()

    def tick(self) -> None:
        if self.stop_event.is_set():
            raise CancelledError


class ConsumerJob(NamedTuple):
    """A job that the consumer's thread runs while the producer blocks."""

    job: Callable[[], None]


def iterate_in_background[T](
    producer: Callable[[Callable[[T | ConsumerJob], None]], None], resources: Resources
) -> Iterator[T]:
    """Yield what `producer` passes to its callback, through a queue of one element.

    Closing the iterator cancels the producer.
    """
    resources.step_log = step_log = _CancellableStepLog()
    messages: queue.Queue[T | ConsumerJob | BaseException | None] = queue.Queue(1)
    request_completed = threading.Semaphore(0)

    def send_message(message: T | ConsumerJob | BaseException | None) -> None:
        with suppress(queue.ShutDown):
            messages.put(message)
        while isinstance(message, ConsumerJob) and not request_completed.acquire(
            timeout=TICK_SECONDS
        ):
            step_log.tick()

    def run_producer() -> None:
        try:
            producer(send_message)
            send_message(None)
        except BaseException as error:
            send_message(error)

    threading.Thread(target=run_producer, daemon=True).start()
    try:
        while (message := messages.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            if isinstance(message, ConsumerJob):
                message.job()
                request_completed.release()
            else:
                yield message
    finally:
        step_log.stop_event.set()
        messages.shutdown()
