import json
import os
import subprocess
import sys

from support import CHECKOUT


def test_pip_install_from_git_runs_outside_checkout(uninitialized_base, tmp_path):
    """pip builds the wheel from the last commit, so an uncommitted file is missing from the installed package."""
    site_directory = tmp_path / "site"
    pip_arguments = ["install", "--quiet", "--no-deps", "--target", site_directory, f"git+{CHECKOUT.as_uri()}"]
    subprocess.run([sys.executable, "-m", "pip", *pip_arguments], check=True)

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site_directory)}
        result = subprocess.run(
            [sys.executable, *arguments], cwd=uninitialized_base.root, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert run_python("-c", "import pipeline; print(pipeline.__file__)").startswith(str(site_directory))
    assert "Trusted 3 pages" in run_python(site_directory / "bin/peripheral", "init")
    report = json.loads(run_python("-m", "bench", "run", "--tasks", "eval", "--limit", "3", "--json"))
    assert report["tasks"]["eval"]["cases"]
    assert "smoke" in run_python("-m", "datagen", "--profile", "smoke", "--dry-run")
