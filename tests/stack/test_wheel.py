import subprocess
import sys
import tarfile
import zipfile

from support import ROOT


def build(kind, source, out):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", out], cwd=source, check=True
    )
    [built] = out.iterdir()
    return built


def test_a_wheel_built_from_the_sdist_has_the_built_in_robots_and_policy(tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "source", filter="data")
    [source] = (tmp_path / "source").iterdir()
    with zipfile.ZipFile(build("wheel", source, tmp_path / "wheel")) as wheel:
        wanted = {f"servotwin/{file.relative_to(ROOT)}" for file in ROOT.glob("config/*/*")}
        assert wanted <= set(wheel.namelist())
