"""The machinery of special functions: broadcasting, derivative rules and coefficient tables."""
