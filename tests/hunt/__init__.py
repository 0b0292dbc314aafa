"""Hunt for wrong derivatives: random programs, compiled and compared with dual numbers."""
