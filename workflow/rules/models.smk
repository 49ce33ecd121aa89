MODEL = "models/{experiment}/split{split}/model.json"
SCORES = "models/{experiment}/split{split}/scores.stamp"
REPORT = "reports/{experiment}.json"
STUDY = "reports/studies/{study}.json"


rule train:
    input:
        planned(MODEL),
    output:
        update(MODEL),
    log:
        "logs/train/{experiment}/split{split}.log",
    threads: network_threads
    resources:
        **network_resources(MODEL),
    shell:
        RUN_JOB


rule score:
    input:
        planned(SCORES),
    output:
        update(SCORES),
    log:
        "logs/score/{experiment}/split{split}.log",
    threads: network_threads
    resources:
        **network_resources(SCORES),
    shell:
        RUN_JOB


rule report:
    input:
        planned(REPORT),
    output:
        update(REPORT),
    log:
        "logs/report/{experiment}.log",
    localrule: True
    resources:
        host_cpus=1,
    shell:
        RUN_JOB


rule study:
    input:
        planned(STUDY),
    output:
        update(STUDY),
    log:
        "logs/study/{study}.log",
    localrule: True
    resources:
        host_cpus=1,
    shell:
        RUN_JOB
