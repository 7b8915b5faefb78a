"""One module a command. Each imports what is heavy only once it runs."""
