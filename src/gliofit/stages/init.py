import logging
import shutil
from pathlib import Path

from gliofit.errors import GliofitError
from gliofit.outputs import check_free, whole_folder
from gliofit.parallel.launch import on_lead
from gliofit.resources import FOLDERS, shipped


@on_lead
def init(folder: str | Path, /, *, overwrite: bool = False) -> Path:
    """Copy the example configs, the job scripts and the site set-up into a folder.

    Args:
        folder: It may exist. Its other files are left alone.
        overwrite: Replace earlier copies, and any changes made to them.
    """
    folder = Path(folder)
    check_free(folder, overwrite=True, folder=True)
    files = [
        file.relative_to(shipped()) for name in FOLDERS for file in shipped(name).rglob("*") if file.is_file()
    ]
    for file in files:
        if (folder / file).exists() and not overwrite:
            raise GliofitError(
                f"{folder / file}: it already exists; choose another folder, or add --overwrite."
            )
    with whole_folder(folder) as draft:
        for file in files:
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(shipped() / file, draft / file)
    logging.getLogger("gliofit").info(f"Copied {', '.join(FOLDERS)} to {folder}.")
    return folder
