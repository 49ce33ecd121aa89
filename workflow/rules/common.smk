"""Joins Snakemake to the plan, which alone knows what each job needs and what is stale."""

import os
import shlex
import sys
from functools import cache
from pathlib import Path

import joblib
from snakemake.logging import logger as snakemake_log
from snakemake.utils import available_cpu_count

from actionmill.runtime import garbage_collection
from actionmill.errors import InputError, exiting_on_bad_input
from actionmill.workflow.display import Display
from actionmill.workflow.plan import cluster
from actionmill.workflow.plan.dataset import VideosNeeded
from actionmill.workflow.plan.placement import SUBMITTED_VARIABLE, Placement
from actionmill.workflow.plan.session import Session
from actionmill.workflow.jobs import SHARD_STAGES, VERSIONS
from actionmill.workflow.plan.tickets import FOLDER_VARIABLE, announced_runtime, redeem

garbage_collection.collect_rarely()

HOST_CPUS = joblib.cpu_count()
PYTHON = shlex.quote(sys.executable)
RUN_JOB = "exec " + PYTHON + " -m actionmill.workflow.stages {rule} {output:q} {log:q} {threads}"
CLUSTER_RESOURCES = ["nodes", "gpu", "gres", "mpi", "tasks", "tasks_per_gpu"]

if workflow.remote_exec:
    os.environ[SUBMITTED_VARIABLE] = "1"
    os.environ.setdefault("HF_HUB_OFFLINE", "1")  # the submitting host has fetched the weights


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


def wants_full_output():
    output = workflow.output_settings
    return output.verbose or output.printshellcmds or output.debug_dag or output.dryrun


session = display = None
if workflow.is_main_process:
    with exiting_on_bad_input():
        if workflow.config_settings.config or workflow.config_settings.configfiles:
            raise InputError(
                "Settings come from params.yaml alone, so that DVC sees them too. "
                "Edit it, or use `dvc exp run -S`."
            )
        session = Session(forced, workflow.resource_settings.cores)
    if not wants_full_output():
        display = Display(session.job_counts)
        for handler in snakemake_log.handlers:
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(display)


envvars:
    FOLDER_VARIABLE,


onstart:
    with exiting_on_bad_input():
        session.before_jobs(on_cluster=on_cluster())
    if on_cluster() and getattr(workflow.executor_settings, "requeue", False):  # SLURM's setting
        cluster.watch_for_preemption(workflow.executor_settings.init_seconds_before_status_checks)
    if display and not on_cluster():  # there, Snakemake's lines give the jobs' numbers
        display.start()


onerror:
    if display:
        display.stop()


onsuccess:
    if display:
        display.stop()
    with exiting_on_bad_input():
        session.after_success()


@cache
def placement():
    return Placement.of(announced_runtime())


def on_cluster():
    return workflow.non_local_exec or workflow.remote_exec


def network_threads(wildcards):
    return placement().local_threads(HOST_CPUS)


def encoder_threads(wildcards):
    return placement().encoder_threads(HOST_CPUS)


def network_resources(output):
    """What a job that runs a network asks for. Profiles add cores and time."""

    def planned_job(wildcards):
        ticket = redeem(Path(output.format(**wildcards))) if on_cluster() else None
        return ticket and ticket.job

    def wanted(name):
        def resource(wildcards):
            job = planned_job(wildcards)
            # `auto` fits and scores its heads in seconds, on a CPU.
            return placement().cluster_resources().get(name) if job and not job.model.is_auto else None

        return resource

    def memory(wildcards, attempt):
        job = planned_job(wildcards)
        return attempt * cluster.memory_mb(job) if job else 0

    return {
        "host_cpus": network_threads,
        "mem_mb": memory,
        **{name: wanted(name) for name in CLUSTER_RESOURCES},
    }


@cache
def lift_local_core_limit():
    """`cores: all` of the default profile would hold a whole cluster to this host's cores."""
    if workflow.non_local_exec and workflow.resource_settings.cores == available_cpu_count():
        workflow.register_resource("_cores", 10**6)


def from_plan(find_inputs):
    """An input function that fetches a dataset first if the plan needs its videos."""

    def inputs(wildcards):
        if session is None:  # a submitted job reads its ticket instead
            return []
        lift_local_core_limit()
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
