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

# Each entry changes the built-in recipe of its name, or its `base`.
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

  hdca-small:             # scaled down, to train in minutes on a CPU
    base: hdca
    inputs:               # given colours, a network trained on few sources learns their backgrounds
      super_image: {frames: 4, size: 32}
      clip: {frames: 12, size: 56, seconds: 1.6, differences: true, crop: padded}
    options: {spatial_width: 4, temporal_width: 8, blocks: [1, 1, 1], dropout: 0.2}
    train: {epochs: 40, lr: 0.005, batch_size: 16, optimizer: adamw, weight_decay: 0.05}
    fusion: fitted

  htb-resnest-small:      # scaled down, to train in minutes on a CPU
    base: htb-resnest
    inputs: {clip: {frames: 8, size: 48, differences: true}}
    options: {width: 8, blocks: [1, 1], hidden: 64, dropout: 0.2, channel_drop: 0.1, freeze: nothing}
    train: {epochs: 40, lr: 0.08, micro_batch: null, optimizer: adamw, weight_decay: 0.05}

  hdca-tiny:              # for the demo
    base: hdca
    inputs:
      super_image: {frames: 4, size: 32}
      clip: {frames: 8, size: 48, seconds: 0.8}
    per_dataset: {demo: {inputs: {clip: {crop: random}}}}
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

# `snakemake reports/studies/<name>.json` gives a study's table. A plain list of experiments is a
# study too. After a model's name, +random or +kfold picks that protocol.
studies:
  main:
    about: Each paper's main model on its datasets, Kinetics apart.
    experiments: [hmdb51_hdca, ucf101_hdca, hmdb51_htb-resnest, ucf101_htb-resnest,
      ucf11_dualstream-attention, ucf11_dualstream-attention+random, ucf50_dualstream, ucf50_dualstream+random]

  hdca-results:
    about: HDCA, Table 6.
    datasets: [ucf101, hmdb51, kinetics400]
    models: [hdca]
  hdca-ablation:
    about: HDCA, Table 2 - without the super image, and without each contrastive loss.
    datasets: [hmdb51]
    models: [hdca, hdca-single-frame, hdca-no-ccl, hdca-no-icl]
    compare: first
  hdca-ablation-kinetics:
    about: HDCA, Table 2 on Kinetics-400.
    datasets: [kinetics400]
    models: [hdca, hdca-single-frame, hdca-no-ccl, hdca-no-icl]
    compare: first
  hdca-frames:
    about: HDCA, Table 3 - 4, 8 and 16 tiles with clips of 16, 32 and 64 frames.
    datasets: [hmdb51]
    models: [hdca-4x16, hdca, hdca-16x64]
  hdca-fusions:
    about: HDCA, Figure 4 - seven late fusions of one run. The paper finds no real difference.
    datasets: [hmdb51]
    models: [hdca-fusion-average, hdca-fusion-weighted, hdca-fusion-max, hdca-fusion-concat,
      hdca-fusion-svm, hdca-fusion-conv3d, hdca-fusion-bilinear]
  hdca-pathways:
    about: HDCA, Figure 5. The paper claims that the losses lower each pathway and lift their fusion by 2.0.
    datasets: [hmdb51]
    models: [hdca-no-contrast, hdca]
  hdca-alpha:
    about: HDCA, Figure 6a - alpha from 0 to 1 with beta at 0. The paper's best is 0.4, here hdca-no-icl.
    datasets: [hmdb51]
    models: [hdca-no-contrast, hdca-alpha0.2, hdca-no-icl, hdca-alpha0.6, hdca-alpha0.8, hdca-alpha1]
    compare: first
  hdca-beta:
    about: HDCA, Figure 6b - beta from 0 to 1 with alpha at 0. The paper's best is 0.6, here hdca-no-ccl.
    datasets: [hmdb51]
    models: [hdca-no-contrast, hdca-beta0.2, hdca-beta0.4, hdca-no-ccl, hdca-beta0.8, hdca-beta1]
    compare: first
  hdca-alpha-beta:
    about: HDCA, Figure 6c - both weights at once, one step to each side of the paper's best.
    datasets: [hmdb51]
    models: [hdca, hdca-alpha0.2-beta0.6, hdca-alpha0.6-beta0.6, hdca-alpha0.4-beta0.4, hdca-alpha0.4-beta0.8]
    compare: first

  htb-results:
    about: HTB-ResNeSt, Tables 3 and 4. The paper claims precision, recall and F1 of 97.08, 96.74
      and 96.91 on UCF101, and of 72.01, 71.36 and 71.68 on HMDB51.
    datasets: [ucf101, hmdb51]
    models: [htb-resnest, htb-resnest+kfold]
  htb-kernels:
    about: HTB-ResNeSt, Table 5 - kernel sizes in time and space. The paper's best is 3 and 3.
    datasets: [ucf101, hmdb51]
    models: [htb-resnest, htb-resnest-t3s5, htb-resnest-t5s3, htb-resnest-t5s5, htb-resnest-unfactorised]
    compare: first
  htb-ablation:
    about: HTB-ResNeSt, Table 6. The paper claims 0.2 (UCF101) and 1.1 (HMDB51) from the histogram
      block, and 0.2 to 0.8 from split attention.
    datasets: [ucf101, hmdb51]
    models: [htb-resnest, htb-resnest-no-htb, htb-resnest-no-sab, htb-resnest-plain]
    compare: first
  htb-freezing:
    about: HTB-ResNeSt's layer freezing. The paper claims that it costs 0.1 (UCF101) and 0.2 (HMDB51).
    datasets: [ucf101, hmdb51]
    models: [htb-resnest-no-freeze, htb-resnest, htb-resnest-freeze-blocks]
    compare: first

  dualstream-fusions:
    about: DualStreamHybrid, Tables 1 to 4 - each stream and each fusion, on the paper's leaking split.
    datasets: [ucf11, ucf50]
    models: [dualstream-rgb+random, dualstream-flow+random, dualstream-late+random, dualstream-concat+random,
      dualstream-attention+random, dualstream+random, dualstream-gated+random]
    seeds: [0, 1, 2]
  dualstream-fusions-by-source:
    about: The same models on sources that they never saw.
    datasets: [ucf11, ucf50]
    models: [dualstream-rgb, dualstream-flow, dualstream-late, dualstream-concat,
      dualstream-attention, dualstream, dualstream-gated, dualstream-attention-map]
    seeds: [0, 1, 2]

  leak:
    about: One model with sources held apart, and on a random split of the clips.
    datasets: [ucf11, ucf50]
    models: [dualstream+by-source, dualstream+random]
    seeds: [0, 1, 2]
