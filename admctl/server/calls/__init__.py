"""The API's handlers: messages in, messages out, with no transport in sight."""
