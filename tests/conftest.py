import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    if "GLIOFIT_DATA" not in os.environ:
        pytest.skip("set GLIOFIT_DATA to the folder of real data")
    return Path(os.environ["GLIOFIT_DATA"]).resolve()
