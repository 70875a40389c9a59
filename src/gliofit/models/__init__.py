"""The models, and the contract that a model of one's own fulfils."""

from gliofit.models.base import Curve, EarlyStopError, Model, Settings, Unit, find_model

__all__ = ["Curve", "EarlyStopError", "Model", "Settings", "Unit", "find_model"]
