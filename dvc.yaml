# Snakemake decides what is stale and builds it; DVC records the result. So every stage always
# asks, which is quick when there is nothing to do, and DVC deletes nothing beforehand.
vars:
  - snakemake: export PATH="$PATH:$DVC_ROOT/.venv/bin" && actionmill build

stages:
  # Nothing of the demo goes to DVC's cache: `dvc checkout` and `dvc pull` fail on cached outputs
  # that were never built. `actionmill record` moves a demo experiment to `main`.
  demo:
    foreach: ${experiments.demo}
    do: &experiment
      cmd: ${snakemake} 'reports/${item}.html'
      always_changed: true
      params:
        - params.yaml:
      outs:
        - reports/${item}.json: {persist: true, cache: false}
      metrics:
        - reports/${item}/metrics.json: {persist: true, cache: false}
      plots:
        - reports/${item}/training.csv:
            {persist: true, cache: false, template: scatter, x: epoch, y: loss}
        - reports/${item}/predictions.csv:
            {persist: true, cache: false, template: confusion, x: predicted, y: label}
        - reports/${item}/calibration.csv:
            {persist: true, cache: false, template: linear, x: confidence, y: accuracy}

  data:
    foreach: ${datasets}
    do:
      cmd:
        - ${snakemake} 'data_${item}'
        - mkdir -p 'data/frames/${item}' 'data/tiles/${item}' 'data/flow/${item}' 'data/features/${item}'
      always_changed: true
      outs:
        - data/manifest/${item}: {persist: true}
        - data/index/${item}.csv: {persist: true}
        - data/index/${item}: {persist: true}

  # Apart, and run only when they change: DVC turns a stage's linked files into copies before each run.
  shards:
    foreach: ${datasets}
    do:
      cmd: "true"
      deps:
        - data/index/${item}.csv
      outs:
        - data/frames/${item}: {persist: true}
        - data/tiles/${item}: {persist: true}
        - data/flow/${item}: {persist: true}
        - data/features/${item}: {persist: true}

  main:
    foreach: ${experiments.main}
    do:
      <<: *experiment
      outs:
        - models/${item}: {persist: true}
        - reports/${item}.json: {persist: true, cache: false}
        - reports/${item}/report.stamp: {persist: true, cache: false}
        - reports/${item}.html: {persist: true}
        - reports/${item}/page.stamp: {persist: true, cache: false}

  studies:
    cmd:
      - ${snakemake} studies
      - mkdir -p reports/studies
    always_changed: true
    outs:
      - reports/studies: {persist: true, cache: false}
