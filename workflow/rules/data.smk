MANIFEST = "data/manifest/{dataset}/manifest.json"
FEATURES = "data/features/{dataset}/{settings}/{shard}.stamp"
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


# The rules frames, tiles and flow, and one for any other kind of input that has a cache.
for stage in sorted({*SHARD_STAGES} - {"features"}):
    SHARD = "data/" + stage + "/{dataset}/{settings}/{shard}.stamp"

    rule:
        name:
            stage
        input:
            planned(SHARD),
        output:
            update(SHARD),
        log:
            "logs/" + stage + "/{dataset}/{settings}/{shard}.log",
        resources:
            host_cpus=1,
        shell:
            RUN_JOB


rule features:
    input:
        planned(FEATURES),
    output:
        update(FEATURES),
    log:
        "logs/features/{dataset}/{settings}/{shard}.log",
    threads: encoder_threads
    resources:
        host_cpus=encoder_threads,
        gpu=lambda wildcards: 1 if on_cluster() and placement().wants_gpus else None,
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
