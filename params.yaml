# What `dvc repro` builds and versions. `actionmill record <dataset>_<model>` adds to both lists.
# Snakemake needs no entry here: `snakemake reports/<dataset>_<model>.json` builds any pair.
experiments:
  demo: [demo_hdca-tiny]            # `dvc repro demo` runs these alone
  main: [hmdb51_hdca, ucf101_hdca]
datasets: [demo, hmdb51, ucf101]    # those of the experiments, for their index and shards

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

  hdca-small:             # scaled down, for a few hundred videos on a CPU
    base: hdca
    inputs:
      super_image: {frames: 4, size: 96}
      clip: {frames: 16, size: 80, crop: random}
    options: {spatial_width: 8, temporal_width: 8, blocks: [1, 1, 1, 1], dropout: 0.2}
    train: {epochs: 80, lr: 0.003, batch_size: 16, optimizer: adamw, weight_decay: 0.05}

  hdca-tiny:              # for the demo
    base: hdca-small
    inputs:
      super_image: {size: 48}
      clip: {frames: 8, size: 48, seconds: 0.8}
    options: {blocks: [1, 1]}
    train: {epochs: 30, lr: 0.01}
