import os
import sys
from pathlib import Path

import pytest

# Toy models, found through entry points as a user's own would be, also by the ranks that tests start.
PLUGIN = str(Path(__file__).parent / "plugin")
sys.path.append(PLUGIN)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), PLUGIN]))


@pytest.fixture(scope="session")
def data_dir():
    if "GLIOFIT_DATA" not in os.environ:
        pytest.skip("set GLIOFIT_DATA to the folder of real data")
    return Path(os.environ["GLIOFIT_DATA"]).resolve()
