"""The Laplace approximation to a posterior."""
