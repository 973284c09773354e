"""Limits on one event."""

NAME_CHARS = 256
TEXT_CHARS = 2_048
ERROR_CHARS = 16_000
CONTEXT_KEYS = 64
STRATEGIES = 64
LESSONS = 100
SLOTS = 8
AMOUNT = 1e15
# What ClickHouse's DateTime64 can hold.
YEARS = range(1900, 2300)
# As it arrives: a long traceback may fill this before it is cut to ERROR_CHARS.
RAW_EVENT_BYTES = 8 * 2**20
# As it is logged, for events other than runs.
EVENT_BYTES = 512 * 2**10
# One value on the events topic.
RECORD_BYTES = 2 * 2**20
