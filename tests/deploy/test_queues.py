"""The job scripts that the files in deploy/hpc generate."""

import re
import stat
import subprocess
from pathlib import Path

import pytest
import yaml

import windfirm as wf

DIRECTIVES = {
    "slurm": ["#SBATCH --cpus-per-task=16", "#SBATCH --mem=60G", "#SBATCH -t 01:00:00"],
    "pbs": ["#PBS -l select=1:ncpus=16:mem=60GB", "#PBS -l walltime=01:00:00"],
    "sge": ["#$ -pe smp 16", "#$ -l h_vmem=4G", "#$ -l h_rt=01:00:00"],
    "lsf": ["#BSUB -n 16", "#BSUB -M 64000", "#BSUB -W 01:00"],
}


@pytest.mark.parametrize("queue", DIRECTIVES)
def test_a_job_script_asks_for_its_resources_and_keeps_its_key_private(deploy, tmp_path, queue):
    settings = yaml.safe_load((deploy / "hpc" / f"{queue}.yaml").read_text())
    del settings["adapt"]
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(settings))
    options = {"shared_temp_directory": str(tmp_path), "scheduler_options": {"host": "127.0.0.1"}}
    with wf.connect(tmp_path / "cluster.yaml", **options) as client:
        script = client.cluster.job_script()
        assert client.dashboard_link.startswith("http://127.0.0.1")
        key = Path(re.search(r"--tls-key (\S+)", script)[1])
        assert [stat.S_IMODE(path.stat().st_mode) for path in (key, key.parent)] == [0o600, 0o700]
    assert not key.parent.exists()
    assert set(DIRECTIVES[queue]) <= set(script.splitlines())
    for part in ["tls://127.0.0.1", "--lifetime 55m", "--local-directory ${TMPDIR:-/tmp}"]:
        assert part in script
    assert "--no-dashboard --dashboard-address 127.0.0.1:0" in script
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
