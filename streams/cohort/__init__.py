"""Cohorts from stored stays, and the labels, reports and films that go with them."""
