"""What every other package speaks: requests, errors, the policy, its objective and the rule."""
