"""The learners that the two papers compare theirs with."""
