from pathlib import Path

from gliofit.bank.simulator import Simulator
from gliofit.bank.store import Bank
from gliofit.errors import GliofitError
from gliofit.outputs import check_table_free, provenance
from gliofit.parallel.launch import on_lead
from gliofit.stages.simulate import write_samples


@on_lead
def bank_replay(bank: str | Path, /, *draws: int, out: str | Path, overwrite: bool = False) -> Path:
    """Simulate draws of a bank again, check them against their rows, and write their cells.

    Args:
        bank: The bank file.
        draws: The draws' numbers, from 0. They name the samples.
        out: The table of cells to write.
        overwrite: Replace it if it exists.
    """
    if not draws:
        raise GliofitError("Name the draws to replay, by number.")
    check_table_free(Path(out), overwrite, [Path(bank)])
    with Bank(Path(bank)) as opened:
        simulator = Simulator(opened.config)
        simulator.replay(opened, draws)
    samples, parameters = {}, {}
    for draw in draws:
        block = range(draw, draw + 1)
        values, seeds = simulator.prior.draw(block)
        [samples[draw]], [parameters[draw]] = simulator.samples(block, values, seeds), values
    write_samples(simulator, samples, parameters, Path(out), provenance("bank replay", {"bank": bank}))
    return Path(out)
