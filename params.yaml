# What `dvc repro` builds and versions. `actionmill record <dataset>_<model>` adds to both lists.
# Snakemake needs no entry here: `snakemake reports/<dataset>_<model>.json` builds any pair.
experiments:
  demo: [demo_hdca-tiny, demo_twostream-tiny]   # `dvc repro demo` runs these alone
  main:                                         # for Kinetics: `actionmill record kinetics400_hdca`
    - hmdb51_hdca
    - ucf101_hdca
    - hmdb51_htb-resnest
    - ucf101_htb-resnest
    - ucf11_dualstream-attention
    - ucf11_dualstream-attention+random
    - ucf50_dualstream
    - ucf50_dualstream+random
  studies: [main]
datasets: [demo, hmdb51, ucf101, ucf11, ucf50]  # those of the experiments, for their index and shards

downloads:
  kinetics400: false      # hundreds of gigabytes; the other public datasets download when needed

frames:                   # caps on the cache; smaller and slower videos stay as they are
  short_side: 256
  max_fps: 30

index:
  test_fraction: 0.2      # of a dataset that brings no test clips
  val_fraction: 0.125     # of the training set; held out only by models that choose on it
  folds: 5                # of the protocols kfold and group-kfold
  max_unreadable: 0.05    # a larger share of unreadable videos stops the run

runtime:                  # these rebuild nothing
  device: auto            # or cpu, cuda, mps
  devices: 1              # GPUs for each training job; on a cluster, 2x4 is four on each of two nodes
  profile: profiles/default   # or profiles/slurm, to have `dvc repro` submit its jobs
  compile: auto           # torch.compile, where a run is long enough to repay it
  tracking:               # mlflow or wandb, beside TensorBoard

# Each entry changes the built-in recipe of its name, or its `base`. hdca-small and htb-resnest-small
# are built in too, and train in minutes on a CPU.
models:
  auto:                   # start here with your own videos
    inputs:
      features: {}        # more encoders, as in `dino: {encoder: timm, weights: NAME}`

  auto-events:            # for labelled events in long recordings

  hdca:                   # the paper's method
    splits:               # empty for all; [1] for the first alone
    train: {epochs: 200, lr: 0.01, batch_size: 32, seed: 0}
    options: {alpha: 0.4, beta: 0.6}    # weights of the two contrastive losses
    test: {clips: 10, crops: 3}

  htb-resnest:            # the paper's method; lr is for a batch of 256, and scales with it
    splits:
    train: {epochs: 100, lr: 0.1, batch_size: 16, micro_batch: 4, seed: 0}

  dualstream:             # the paper's method; also dualstream-late, -gated, -rgb and more
    splits:
    inputs: {flow: {method: farneback}}
    train: {epochs: 10, lr: 1e-4, batch_size: 16, seed: 0}
    per_dataset: {ucf50: {train: {epochs: 7}}}

  twostream:              # pretrained backbones on frames and on flow
    splits:
    options:              # any timm models; `weights: FILE` beside a name spares the download
      rgb: {name: xclip_base_patch32.kinetics400}
      flow: {name: resnet18.a1_in1k}
    train: {epochs: 20, lr: 4e-3, batch_size: 16, seed: 0}

# `snakemake reports/studies/<name>.json` gives a study's table, as for the papers' own, such as
# hdca-ablation. A plain list of experiments is a study too.
#   rates: {datasets: [mine], models: [hdca-small], sweep: {train.lr: [0.01, 0.001]}, seeds: [0, 1]}
studies: {}
