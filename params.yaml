# What `dvc repro` builds and versions. `actionmill record <dataset>_<model>` adds to both lists.
# Snakemake needs no entry here: `snakemake reports/<dataset>_<model>.json` builds any pair.
experiments:
  demo: [demo_hdca-tiny, demo_twostream-tiny]   # `dvc repro demo` runs these alone
  main: [hmdb51_hdca, ucf101_hdca]
datasets: [demo, hmdb51, ucf101]                # those of the experiments, for their index and shards

frames:                   # caps on the cache; smaller and slower videos stay as they are
  short_side: 256
  max_fps: 30

index:
  test_fraction: 0.2      # of a dataset that brings no test clips
  val_fraction: 0.125     # of the training side; held out only by models with `keep: best`
  max_unreadable: 0.05    # a larger share of unreadable videos stops the run

runtime:                  # these rebuild nothing
  device: auto            # or cpu, cuda, mps
  compile: auto           # torch.compile, where a run is long enough to repay it

# Each entry changes the built-in recipe of its name, or its `base`.
models:
  hdca:                   # the paper's method
    splits:               # empty for all; [1] for the first alone
    train: {epochs: 200, lr: 0.01, batch_size: 32, seed: 0}
    options: {alpha: 0.4, beta: 0.6}    # weights of the two contrastive losses
    test: {clips: 10, crops: 3}

  dualstream:             # the paper's method; also dualstream-late, -gated, -rgb and more
    splits:
    inputs: {flow: {method: farneback}}
    train: {epochs: 10, lr: 1e-4, batch_size: 16, seed: 0}

  twostream:              # start here with your own videos
    splits:
    options:              # any timm models; `weights: FILE` beside a name spares the download
      rgb: {name: xclip_base_patch32.kinetics400}
      flow: {name: resnet18.a1_in1k}
    train: {epochs: 20, lr: 4e-3, batch_size: 16, seed: 0, flip: true}

  hdca-small:             # scaled down, to train in minutes on a CPU
    base: hdca
    inputs:               # given colours, a network trained on few sources learns their backgrounds
      super_image: {frames: 4, size: 32}
      clip: {frames: 12, size: 56, seconds: 1.6, crop: random, zoom: [1, 1.3], differences: true}
    options: {spatial_width: 4, temporal_width: 8, blocks: [1, 1, 1], dropout: 0.2}
    train: {epochs: 40, lr: 0.005, batch_size: 16, optimizer: adamw, weight_decay: 0.05}
    fusion: fitted

  hdca-tiny:              # for the demo
    base: hdca
    inputs:
      super_image: {frames: 4, size: 32}
      clip: {frames: 8, size: 48, seconds: 0.8, crop: random}
    options: {spatial_width: 4, temporal_width: 8, blocks: [1, 1], dropout: 0.2}
    train: {epochs: 25, lr: 0.01, batch_size: 16, optimizer: adamw, weight_decay: 0.05}

  twostream-tiny:         # for the demo; downloads nothing
    base: twostream
    inputs:
      stills: {frames: 1, size: 48}
      flow: {frames: 3, size: 48, short_side: 56, segments: 1}
    options:
      rgb: {name: test_resnet, pretrained: false}
      flow: {name: test_resnet, pretrained: false}
    train: {epochs: 15, lr: 0.01}
    fusion: fitted
