import os
import tempfile
from pathlib import Path

from hub_stand_in import Hub

# Before any library reads them: no test may reach a real service, or touch the user's tokens and caches.
_HUB = Hub()
_HOME = tempfile.TemporaryDirectory(prefix="lgn-tests-")
for _name in ("HF_TOKEN", "HF_HUB_OFFLINE", "HF_HUB_ETAG_TIMEOUT", "WANDB_API_KEY", "WANDB_MODE", "LGN_DEBUG"):
    os.environ.pop(_name, None)
os.environ.update(HF_HOME=_HOME.name, HF_ENDPOINT=_HUB.url, HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update({f"WANDB_{_kind}_DIR": _HOME.name for _kind in ("CACHE", "CONFIG", "DATA")})
os.environ.update(NETRC=f"{_HOME.name}/netrc", WANDB_ERROR_REPORTING="false", WANDB_BASE_URL=_HUB.url)

import pytest  # noqa: E402
import torch  # noqa: E402
from support import people  # noqa: E402

from lgn_lightning.cli import main  # noqa: E402


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(
    params=["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def device(request):
    return torch.device(request.param)


@pytest.fixture
def hub():
    _HUB.reset()
    return _HUB


@pytest.fixture(scope="session")
def table_run(tmp_path_factory):
    """A folder with `people.csv`, and in `model`, a network trained on it. Tests only read it."""
    folder = tmp_path_factory.mktemp("private-place")
    people().to_csv(folder / "people.csv", index=False)
    flags = [
        "--data.path",
        folder / "people.csv",
        "--data.target",
        "label",
        "--trainer.max_steps",
        300,
        "--model.width",
        120,
    ]
    assert main(["fit", "--config", "table", "--out", str(folder), *map(str, flags)]) == 0
    return folder


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("LGN_DATA"):
        pytest.skip("set LGN_DATA to the folder of benchmark data")
    return Path(os.environ["LGN_DATA"]).resolve()


@pytest.fixture
def lgn(capfd):
    """Runs a command line in this process. Returns its output, or with `fails`, its error text."""

    def run(*arguments, fails=False):
        capfd.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capfd.readouterr()
        assert bool(status) == fails, err
        return err if fails else out

    return run
