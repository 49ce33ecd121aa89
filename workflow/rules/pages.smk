PAGE = "reports/{experiment}.html"
STUDY_PAGE = "reports/studies/{study}.html"
OVERVIEW = "reports/index.html"


def demo_pages(wildcards):
    return expand(PAGE, experiment=session.catalog.params.experiments.demo)


@from_plan
def overview_inputs(wildcards):
    """The overview waits for the reports that the same command asks for."""
    asked = set(workflow.dag_settings.targets)
    for rule_name, targets_of in {"all": listed_reports, "demo": demo_pages}.items():
        if rule_name in asked:
            asked.update(targets_of(wildcards))
    return session.overview_needs(asked)


rule page:
    input:
        planned(PAGE),
    output:
        update(PAGE),
    log:
        "logs/page/{experiment}.log",
    wildcard_constraints:
        experiment=r"(?!index\.html)[^/]+",
    threads: min(4, HOST_CPUS)
    resources:
        host_cpus=min(4, HOST_CPUS),
    shell:
        RUN_JOB


rule study_page:
    input:
        planned(STUDY_PAGE),
    output:
        update(STUDY_PAGE),
    log:
        "logs/study_page/{study}.log",
    localrule: True
    resources:
        host_cpus=1,
    shell:
        RUN_JOB


rule overview:
    input:
        overview_inputs,
    output:
        update(OVERVIEW),
    log:
        "logs/overview/index.log",
    localrule: True
    resources:
        host_cpus=1,
    shell:
        RUN_JOB


rule studies:
    """The studies that params.yaml lists, for dvc.yaml."""
    input:
        lambda wildcards: expand(STUDY_PAGE, study=session.catalog.params.experiments.studies),
    localrule: True


rule demo:
    """The experiments on the built-in dataset, and where their pages are."""
    input:
        demo_pages,
        OVERVIEW,
    localrule: True
    shell:
        r"printf 'Report: %s\n' {input:q}"
