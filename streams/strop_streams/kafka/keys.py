"""Reading and changing a Kafka store's operator keys."""

from strop_streams.kafka.keyring import KeyChange, Keyring
from strop_streams.kafka.saved_admissions import saved_admissions
from strop_streams.kafka.store import KafkaStore


def current_keyring(store: KafkaStore) -> Keyring:
    """As of the log's end, whether or not workers have got there. Every partition has the same changes."""
    store.log.require_first_key()
    with store.database() as database:
        admissions, saved = saved_admissions(store.log, database)
    for _ in store.log.read_admitted(admissions, saved, {0: store.log.ends()[0]}):
        pass
    return admissions[0].keyring


def change_key(store: KafkaStore, change: KeyChange) -> None:
    """Raises BadEvent, sending nothing, if the workers would reject the change."""
    keyring = current_keyring(store)
    envelope = store.log.sign(change)
    keyring.change(change, envelope, store.log.events_topic)
    store.log.broadcast(envelope)
