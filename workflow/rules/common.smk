"""Joins Snakemake to the plan, which alone knows what each job needs and what is stale."""

import shlex
import sys

import joblib

from actionmill.errors import InputError, exiting_on_bad_input
from actionmill.planning.dataset import VideosNeeded
from actionmill.planning.session import Session
from actionmill.planning.task import VERSIONS
from actionmill.planning.tickets import FOLDER_VARIABLE

HOST_CPUS = joblib.cpu_count()
RUN_JOB = shlex.quote(sys.executable) + " -m actionmill.stages {rule} {output:q} {log:q} {threads}"


# Snakemake takes `--cores 32` at its word, so each job also claims cores that really exist.
resource_scopes:
    host_cpus="local",


if "host_cpus" not in workflow.global_resources:
    workflow.register_resource("host_cpus", HOST_CPUS)


wildcard_constraints:
    dataset="[^/]+",
    experiment="[^/]+",
    protocol="(/[a-z-]+)?",
    study="[^/]+",
    settings="[^/]+",
    shard=r"\d+",
    split=r"\d+",


def forced():
    dag = workflow.dag_settings
    return VERSIONS if dag.forceall else {*dag.forcerun, *(dag.targets if dag.forcetargets else ())}


session = None
if workflow.is_main_process:
    with exiting_on_bad_input():
        if workflow.config_settings.config or workflow.config_settings.configfiles:
            raise InputError(
                "Settings come from params.yaml alone, so that DVC sees them too. "
                "Edit it, or use `dvc exp run -S`."
            )
        session = Session(forced, workflow.resource_settings.cores)


envvars:
    FOLDER_VARIABLE,


onstart:
    session.withdraw_stale_reports()


def from_plan(find_inputs):
    """An input function that fetches a dataset first if the plan needs its videos."""

    def inputs(wildcards):
        if session is None:  # a submitted job reads its ticket instead
            return []
        with exiting_on_bad_input():
            try:
                return find_inputs(wildcards)
            except VideosNeeded as needed:
                session.prepare_to_fetch(needed.dataset)
                return checkpoints.fetch.get(dataset=needed.dataset).output

    return inputs


def planned(output):
    @from_plan
    def inputs(wildcards):
        needs = session.needs(output.format(**wildcards), dict(wildcards))
        return [*needs.fresh, *map(ancient, needs.ancient)]

    return inputs


def reports_of(experiments):
    return [f"reports/{name}.json" for name in experiments]


def listed_reports(wildcards):
    params = session.catalog.params
    return reports_of([*params.listed, *(f"studies/{name}" for name in params.experiments.studies)])
