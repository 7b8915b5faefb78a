"""What the HTML reports of `compare` and `plan` are made of."""
