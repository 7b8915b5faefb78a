"""The child process in which learning steps are taken."""
