"""Measurements beside other systems. They assert only that no row is lost."""
