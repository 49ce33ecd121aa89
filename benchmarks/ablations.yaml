# The params.yaml of `python -m benchmarks.ablations`.
models:
  hdca: {splits: [1]}
  htb-resnest: {splits: [1]}
  dualstream: {splits: [1]}
  without-contrast: {base: hdca-pretrained-small, options: {alpha: 0, beta: 0}}
  without-histogram: {base: htb-resnest-pretrained-small, options: {histogram: false}}
  weighted: {base: dualstream-pretrained, inputs: {stills: {size: 128}}, train: {epochs: 15}}
  late: {base: weighted, options: {fusion: late}}
  concat: {base: weighted, options: {fusion: concat}}
  attention: {base: weighted, options: {fusion: attention}}
  gated: {base: weighted, options: {fusion: gated}}

studies:
  contrast:
    datasets: [ucf101]
    models: [without-contrast, hdca-pretrained-small]
    seeds: [0, 1, 2]
  histogram:
    datasets: [ucf101]
    models: [without-histogram, htb-resnest-pretrained-small]
    seeds: [0, 1, 2]
  fusions:
    datasets: [ucf101]
    models: [weighted, late, concat, attention, gated]
    seeds: [0, 1, 2]
