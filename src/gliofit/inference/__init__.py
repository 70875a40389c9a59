"""Approximate Bayesian computation against a bank. No model is known here by name."""
