"""Statistics that stand for a sample when it is compared with simulations."""
