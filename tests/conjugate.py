"""Banks and samples of the conjugate models."""

import json

import pandas as pd
from banks import build


def bank_of(path, model, priors, draws, seed=1, **settings):
    config = path.with_suffix(".yaml")
    content = {"model": model, "draws": draws, "seed": seed, "settings": settings, "priors": priors}
    config.write_text(json.dumps(content))
    return build(config, path.with_suffix(".h5"))


def table_of(path, **columns):
    """Its samples are named 0, 1, ..."""
    pd.DataFrame(columns).to_csv(path, index_label="sample")
    return path
