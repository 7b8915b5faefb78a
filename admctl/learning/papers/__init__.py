"""The papers' own learners, as published: the window estimator and SAGE."""
