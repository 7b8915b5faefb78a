"""What the daemon serves on its ports."""
