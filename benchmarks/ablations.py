"""The ablation that each paper rests on, on `ucf10`: `python -m benchmarks.ablations DATA DIR`."""

import shutil
import subprocess
import sys
from pathlib import Path

from actionmill.models.catalog import Catalog
from actionmill.workflow.project import init

if __name__ == "__main__":
    data, project = (Path(each).resolve() for each in sys.argv[1:])
    if not project.exists():
        init(project)
        shutil.copy(Path(__file__).with_suffix(".yaml"), project / "params.yaml")
        (project / "data/raw/ucf101").mkdir(parents=True)
        for folder in data / "ucf10/UCF-101", data / "splits/ucfTrainTestlist":
            (project / "data/raw/ucf101" / folder.name).symlink_to(folder)
    studies = [f"reports/studies/{name}.json" for name in Catalog(project / "params.yaml").studies]
    subprocess.run([sys.executable, "-m", "snakemake", *studies], cwd=project, check=True)
    for study in studies:
        print((project / study).with_suffix(".md").read_text())
