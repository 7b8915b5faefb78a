"""Static rules, and the search that tunes them in hindsight."""
