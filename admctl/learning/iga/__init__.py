"""The learners that step limits by Integer Gradient Ascent."""
