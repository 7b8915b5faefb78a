"""The two examples of the SAGE slides: a dispatcher in front of one queue, or of many."""
