"""`admsim demo`: a real daemon learns its stairway on screen."""
