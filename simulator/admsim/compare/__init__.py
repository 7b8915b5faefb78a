"""Learners and static rules on the same flows, and the report on them."""
