from pathlib import Path

import h5py
import pandas as pd

from gliofit.bank.config import Config, read_config
from gliofit.bank.store import Bank
from gliofit.outputs import check_free, provenance, whole_table
from gliofit.parallel.launch import on_lead
from gliofit.stages.observed import list_files, read_observed
from gliofit.tables.text import write_table


@on_lead
def summarize(
    bank_or_config: str | Path,
    /,
    *observed: str | Path,
    out: str | Path,
    pixel_size_um: float | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Compute samples' summaries, as a bank has them for its simulations. `infer` takes the table too.

    Args:
        bank_or_config: Gives the field and the bins.
        observed: Tables of cells, label images or JSON wells, or folders of them.
        out: The table to write.
        pixel_size_um: For label images that don't state it.
        overwrite: Replace the table if it exists.
    """
    config, files = _config_of(Path(bank_or_config)), list_files(observed)
    check_free(Path(out), overwrite)
    model = config.make_model()
    samples = read_observed(files, config, model, pixel_size_um)
    table = pd.DataFrame(samples.summaries, columns=model.summary_names)
    table.insert(0, "sample", samples.samples)
    table["flags"] = [";".join(flags) for flags in samples.flags]

    # The summaries bear the mark of these settings, whatever the samples' own were.
    used = {name: value for name, value in config.settings.items() if name in model.summary_settings}
    record = provenance(
        "summarize", {"bank_or_config": bank_or_config, "pixel_size_um": pixel_size_um}, files
    )
    with whole_table(Path(out), record | {"settings": samples.known_settings | used}) as draft:
        write_table(table, draft)
    return table


def _config_of(path: Path) -> Config:
    if h5py.is_hdf5(path) or path.suffix.lower() in (".h5", ".hdf5"):
        with Bank(path) as bank:
            return bank.config
    return read_config(path)
