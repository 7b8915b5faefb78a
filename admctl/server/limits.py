"""What the daemon refuses to go past. The limits on pools and classes are in `admctl.config`."""

MAX_BATCH_EVENTS = 65_536
MAX_MESSAGE_BYTES = 4 << 20
MAX_STREAMS = 1024
MAX_HTTP_CONNECTIONS = 64
MAX_REASON_LENGTH = 500
