# The params.yaml of `python -m benchmarks.ablations`.
models:
  hdca: {splits: [1]}
  htb-resnest: {splits: [1]}
  dualstream: {splits: [1]}
  with-contrast:
    base: hdca-pretrained-small
    inputs: {super_image: {size: 96}, clip: {frames: 4, size: 96, seconds: 0.5333, augment: null}}
    train: {epochs: 6}
    fusion: average
  without-contrast: {base: with-contrast, options: {alpha: 0, beta: 0}}
  with-histogram: {base: htb-resnest-pretrained-small, inputs: {clip: {size: 80}}, train: {epochs: 6}}
  without-histogram: {base: with-histogram, options: {histogram: false}}
  weighted: {base: dualstream-pretrained, inputs: {stills: {size: 128}}, train: {epochs: 12}}
  late: {base: weighted, options: {fusion: late}}
  concat: {base: weighted, options: {fusion: concat}}
  attention: {base: weighted, options: {fusion: attention}}
  gated: {base: weighted, options: {fusion: gated}}

studies:
  contrast:
    datasets: [ucf101]
    models: [without-contrast, with-contrast]
    seeds: [0, 1, 2]
  histogram:
    datasets: [ucf101]
    models: [without-histogram, with-histogram]
    seeds: [0, 1, 2]
  fusions:
    datasets: [ucf101]
    models: [weighted, late, concat, attention, gated]
    seeds: [0, 1, 2]
