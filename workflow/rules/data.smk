MANIFEST = "data/manifest/{dataset}/manifest.json"
FRAMES = "data/frames/{dataset}/{settings}/{shard}.stamp"
TILES = "data/tiles/{dataset}/{settings}/{shard}.stamp"
FLOW = "data/flow/{dataset}/{settings}/{shard}.stamp"
INDEX = "data/index/{dataset}{protocol}.csv"


checkpoint fetch:
    output:
        ".work/fetched/{dataset}",
    log:
        "logs/fetch/{dataset}.log",
    localrule: True
    resources:
        host_cpus=1,
    shell:
        RUN_JOB


rule manifest:
    input:
        planned(MANIFEST),
    output:
        update(MANIFEST),
    log:
        "logs/manifest/{dataset}.log",
    localrule: True
    resources:
        host_cpus=1,
    shell:
        RUN_JOB


rule frames:
    input:
        planned(FRAMES),
    output:
        update(FRAMES),
    log:
        "logs/frames/{dataset}/{settings}/{shard}.log",
    resources:
        host_cpus=1,
    shell:
        RUN_JOB


rule tiles:
    input:
        planned(TILES),
    output:
        update(TILES),
    log:
        "logs/tiles/{dataset}/{settings}/{shard}.log",
    resources:
        host_cpus=1,
    shell:
        RUN_JOB


rule flow:
    input:
        planned(FLOW),
    output:
        update(FLOW),
    log:
        "logs/flow/{dataset}/{settings}/{shard}.log",
    resources:
        host_cpus=1,
    shell:
        RUN_JOB


rule index:
    input:
        planned(INDEX),
    output:
        update(INDEX),
    log:
        "logs/index/{dataset}{protocol}.log",
    threads: min(4, HOST_CPUS)
    resources:
        host_cpus=min(4, HOST_CPUS),
    shell:
        RUN_JOB


rule inputs:
    """The index and the shards that an experiment reads."""
    input:
        from_plan(lambda wildcards: session.input_targets(wildcards.experiment)),
    output:
        temp(touch(".work/inputs/{experiment}")),
    localrule: True


# What dvc.yaml's data stages ask for.
for listed in session.catalog.params.datasets if session else ():

    rule:
        name:
            f"data_{listed}"
        input:
            from_plan(lambda wildcards, dataset=listed: session.data_targets(dataset)),
