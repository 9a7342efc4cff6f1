"""Flower's messages and records, as the simulator copies and reads them."""

from copy import copy, deepcopy

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict


def copy_records(records: RecordDict) -> RecordDict:
    """Return a copy that can be changed without changing the original. The arrays' immutable bytes are shared."""
    copied = RecordDict()
    for name, record in records.items():
        if isinstance(record, ArrayRecord):
            copied[name] = ArrayRecord({key: copy(array) for key, array in record.items()})
        else:
            copied[name] = type(record)(deepcopy(dict(record)))  # type: ignore[arg-type]
    return copied


def copy_message(message: Message) -> Message:
    """Return a copy for the receiver, since a round's messages share their content and a sender may change it."""
    body = {"content": copy_records(message.content)} if message.has_content() else {"error": message.error}
    return Message(metadata=copy(message.metadata), **body)  # type: ignore[call-overload]


def scalars(record: MetricRecord, prefix: str = "") -> dict[str, float]:
    """Return the record's metrics that are single numbers, each with `prefix` before its name."""
    return {f"{prefix}{key}": value for key, value in record.items() if not isinstance(value, list)}


def metrics_of(reply: Message) -> dict[str, float]:
    """Return the metrics of a reply that are single numbers. An error has none."""
    records = reply.content.metric_records.values() if reply.has_content() else ()
    return {key: value for record in records for key, value in scalars(record).items()}
