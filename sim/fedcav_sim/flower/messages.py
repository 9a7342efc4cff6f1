"""Flower's messages and records, as the simulator copies and reads them."""

from copy import copy, deepcopy

from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict


def copy_records(records: RecordDict) -> RecordDict:
    """Nothing done to the copy reaches the original. The arrays' bytes cannot change, so they are shared."""
    return RecordDict(
        {
            name: ArrayRecord({key: Array(one.dtype, one.shape, one.stype, one.data) for key, one in record.items()})
            if isinstance(record, ArrayRecord)
            else type(record)(deepcopy(dict(record)))  # type: ignore[arg-type]
            for name, record in records.items()
        }
    )


def copy_message(message: Message) -> Message:
    """As it is now, for its receiver: a round's messages share their content, and a sender may change it later."""
    body = {"content": copy_records(message.content)} if message.has_content() else {"error": message.error}
    return Message(metadata=copy(message.metadata), **body)  # type: ignore[call-overload]


def scalars(record: MetricRecord, prefix: str = "") -> dict[str, float]:
    """Its metrics, but for the lists."""
    return {f"{prefix}{key}": value for key, value in record.items() if not isinstance(value, list)}


def metrics_of(reply: Message) -> dict[str, float]:
    records = reply.content.metric_records.values() if reply.has_content() else ()
    return {key: value for record in records for key, value in scalars(record).items()}
