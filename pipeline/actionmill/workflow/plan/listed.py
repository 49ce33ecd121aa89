"""The experiments and datasets that params.yaml lists for DVC."""

from collections.abc import Iterator
from itertools import chain

from actionmill.datasets.layouts import require_layout
from actionmill.errors import InputError
from actionmill.models.catalog import Catalog
from actionmill.workflow.plan.experiment import split_experiment
from actionmill.workflow.plan.study import experiments_of


def listed_experiments(catalog: Catalog) -> Iterator[str]:
    yield from catalog.params.listed
    for study in catalog.params.experiments.studies:
        yield from chain(*experiments_of(study, catalog).values())


def check_lists(catalog: Catalog) -> None:
    params = catalog.params
    try:
        for dataset in params.datasets:
            require_layout(dataset)
        used = {name: split_experiment(name, catalog)[0] for name in listed_experiments(catalog)}
    except InputError as error:
        raise InputError(f"params.yaml: experiments and datasets: {error}") from None
    needed = {dataset for name, dataset in used.items() if name not in params.experiments.demo}
    if unlisted := needed - set(params.datasets):
        raise InputError(
            f"params.yaml: an experiment uses {min(unlisted)}. Add it to `datasets` as well, "
            "so that DVC versions its index and shards."
        )
    if len(set(params.listed)) < len(params.listed):
        twice = max(params.listed, key=params.listed.count)
        raise InputError(f"params.yaml: experiments lists {twice} twice. Remove one.")
