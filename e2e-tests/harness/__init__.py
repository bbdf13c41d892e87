"""Starts real servers on loopback for the tests, and connects stock clients to them."""
