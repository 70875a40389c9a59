"""Banks of simulations: their configs, priors, storage and building. No model is known here by name."""
