"""Limits on one event."""

NAME_CHARS = 256
TEXT_CHARS = 2_048
ERROR_CHARS = 16_000
CONTEXT_KEYS = 64
STRATEGIES = 64
LESSONS = 100
SLOTS = 8
SCORES = 16
FAILED_STEPS = 8
AMOUNT = 1e15
# What ClickHouse's DateTime64 can hold.
YEARS = range(1900, 2300)
# As it arrives: a long traceback may fill this before it is cut to ERROR_CHARS.
RAW_EVENT_BYTES = 8 * 2**20
# As it is logged, for events other than runs.
EVENT_BYTES = 512 * 2**10
# One value on the events topic.
RECORD_BYTES = 2 * 2**20

# One line, array element or XML tag of a file. Trace exports put thousands of spans in one.
DOCUMENT_BYTES = 64 * 2**20
# Arrays, objects or XML elements inside each other.
NESTING = 200
# How many times its own size a gzip file may unpack to, once past DOCUMENT_BYTES. Logs reach 10 to 100.
GZIP_RATIO = 500
TABLE_COLUMNS = 16_384
