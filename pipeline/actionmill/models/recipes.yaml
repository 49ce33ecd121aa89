# The built-in models. An entry of the same name in params.yaml is laid over each.
models:
  auto:
    network: auto
    inputs:
      features:
        xclip: {encoder: xclip}
        xclip-motion: {encoder: xclip, view: motion}
        vjepa2-motion: {encoder: vjepa2, view: motion}
        flow: {encoder: flow}

  auto-events:
    network: auto_events
    inputs: {features: {vjepa2: {encoder: vjepa2-quick, view: motion}}}

  hdca:
    network: hdca
    inputs:
      super_image: {frames: 8, size: 224}
      clip: {frames: 32, size: 224, seconds: 2.1333, crop: center}  # 64 frames at 30 fps
    train: {epochs: 200, lr: 0.01, batch_size: 32, warmup: 0.025}
    test: {clips: 10, crops: 3}
  hdca-single-frame: {base: hdca, inputs: {super_image: {frames: 1}}}
  hdca-4x16: {base: hdca, inputs: {super_image: {frames: 4}, clip: {frames: 16}}}
  hdca-16x64: {base: hdca, inputs: {super_image: {frames: 16}, clip: {frames: 64}}}
  hdca-no-ccl: {base: hdca, options: {alpha: 0}}
  hdca-no-icl: {base: hdca, options: {beta: 0}}
  hdca-no-contrast: {base: hdca, options: {alpha: 0, beta: 0}}
  hdca-alpha0.2: {base: hdca, options: {alpha: 0.2, beta: 0}}
  hdca-alpha0.6: {base: hdca, options: {alpha: 0.6, beta: 0}}
  hdca-alpha0.8: {base: hdca, options: {alpha: 0.8, beta: 0}}
  hdca-alpha1: {base: hdca, options: {alpha: 1, beta: 0}}
  hdca-beta0.2: {base: hdca, options: {alpha: 0, beta: 0.2}}
  hdca-beta0.4: {base: hdca, options: {alpha: 0, beta: 0.4}}
  hdca-beta0.8: {base: hdca, options: {alpha: 0, beta: 0.8}}
  hdca-beta1: {base: hdca, options: {alpha: 0, beta: 1}}
  hdca-alpha0.2-beta0.6: {base: hdca, options: {alpha: 0.2, beta: 0.6}}
  hdca-alpha0.6-beta0.6: {base: hdca, options: {alpha: 0.6, beta: 0.6}}
  hdca-alpha0.4-beta0.4: {base: hdca, options: {alpha: 0.4, beta: 0.4}}
  hdca-alpha0.4-beta0.8: {base: hdca, options: {alpha: 0.4, beta: 0.8}}
  hdca-fusion-average: {base: hdca, hold_out: true, fusion: average}
  hdca-fusion-weighted: {base: hdca, hold_out: true, fusion: weighted}
  hdca-fusion-max: {base: hdca, hold_out: true, fusion: max}
  hdca-fusion-concat: {base: hdca, hold_out: true, fusion: concat}
  hdca-fusion-svm: {base: hdca, hold_out: true, fusion: svm}
  hdca-fusion-conv3d: {base: hdca, hold_out: true, fusion: conv3d}
  hdca-fusion-bilinear: {base: hdca, hold_out: true, fusion: bilinear}

  htb-resnest:
    network: htb_resnest
    inputs:
      clip: {frames: 16, size: 224, seconds: 1.0667, crop: center, zoom: [1.143, 1.143], augment: {}}
    train:
      epochs: 100
      lr: 0.1
      lr_batch: 256
      batch_size: 16
      micro_batch: 4
      decay_only_weights: true
      warmup: 0.05
      warmup_rate: 0.1
    test: {clips: 10, crops: 1}
  htb-resnest-no-htb: {base: htb-resnest, options: {histogram: false}}
  htb-resnest-no-sab: {base: htb-resnest, options: {split_attention: false}}
  htb-resnest-plain: {base: htb-resnest, options: {histogram: false, split_attention: false}}
  htb-resnest-unfactorised: {base: htb-resnest, options: {factorised: false}}
  htb-resnest-t3s5: {base: htb-resnest, options: {spatial_kernel: 5}}
  htb-resnest-t5s3: {base: htb-resnest, options: {temporal_kernel: 5}}
  htb-resnest-t5s5: {base: htb-resnest, options: {temporal_kernel: 5, spatial_kernel: 5}}
  htb-resnest-no-freeze: {base: htb-resnest, options: {freeze: nothing}}
  htb-resnest-freeze-blocks: {base: htb-resnest, options: {freeze: blocks}}

  dualstream:
    network: dualstream
    inputs:
      stills: {frames: 1, size: 224, crop: whole}
      flow: {frames: 10, size: 224, crop: whole, method: farneback}
    options:
      fusion: weighted
      rgb: {name: vit_tiny_patch16_224.augreg_in21k_ft_in1k}
      flow: {name: mobilenetv2_100, pretrained: false}
    train:
      {epochs: 10, lr: 1e-4, batch_size: 16, optimizer: adamw, schedule: constant, keep: best, patience: 7}
    test: {clips: 1, crops: 1, enlarge: 1}
    per_dataset: {ucf50: {train: {epochs: 7}}}
  dualstream-weighted: {base: dualstream}
  dualstream-late: {base: dualstream, options: {fusion: late}}
  dualstream-concat: {base: dualstream, options: {fusion: concat}}
  dualstream-attention: {base: dualstream, options: {fusion: attention}}
  dualstream-attention-map: {base: dualstream, options: {fusion: attention-map}}
  dualstream-gated: {base: dualstream, options: {fusion: gated}}
  dualstream-rgb: {base: dualstream, inputs: {flow: null}}
  dualstream-flow:
    base: dualstream
    inputs: {stills: null}
    train: {epochs: 50, lr: 1e-3}
    per_dataset: {ucf50: {train: {epochs: 30}}}

  # Ours, for datasets that are too small to train the papers' networks from scratch.
  hdca-pretrained:
    base: hdca
    inputs:
      super_image: {crop: padded}
      clip: {crop: multi-scale, differences: magnitude}
    options: {spatial: {name: resnet50.tv_in1k}, temporal: {name: resnet50.tv_in1k}}
    train: &fine-tuning
      {epochs: 20, lr: 2e-4, batch_size: 16, optimizer: adamw, weight_decay: 0.05, warmup: 0.1}
    test: &ten-clips {clips: 10, crops: 1, enlarge: 1}
    fusion: cross-validated
  hdca-pretrained-small:
    base: hdca-pretrained
    inputs: {super_image: {frames: 4, size: 128}, clip: {frames: 8, size: 96, seconds: 1.0667}}
    train: {epochs: 9}
  htb-resnest-pretrained:
    base: htb-resnest
    inputs: {clip: {crop: multi-scale, differences: magnitude, augment: null}}
    options: {backbone: {name: resnest50d.in1k}, dropout: 0.3, channel_drop: 0, freeze: nothing}
    train: {<<: *fine-tuning, lr: 4e-4, lr_batch: null, batch_size: 8, micro_batch: null, warmup_rate: null}
    test: *ten-clips
  htb-resnest-pretrained-small:
    base: htb-resnest-pretrained
    inputs: {clip: {frames: 4, size: 112, seconds: 0.5333}}
    options: {backbone: {name: resnest14d.gluon_in1k}, width: 16}
    train: {epochs: 10}
  dualstream-pretrained:
    base: dualstream
    inputs: {flow: {size: 112, crop: multi-scale, method: tvl1, step: 0.08, remove_mean: true}}
    options:
      flow: {name: mobilenetv2_100.ra_in1k, pretrained: true}
      tune_rgb: false
      rgb_dropout: 0.5
      label_smoothing: 0.1
    train: {<<: *fine-tuning, lr: 1e-3, schedule: cosine, keep: last, patience: null}
    test: *ten-clips

  twostream:
    network: twostream
    inputs:
      stills: {frames: 8, size: 224}
      flow: {frames: 8, size: 112, method: tvl1, step: 0.08, short_side: 128, segments: 2, remove_mean: true}
    options:
      rgb: {name: xclip_base_patch32.kinetics400}
      flow: {name: resnet18.a1_in1k}
    train: {epochs: 20, lr: 4e-3, batch_size: 16, optimizer: adamw, weight_decay: 0.05, warmup: 0.05}
    test: {clips: 10, crops: 1, enlarge: 1}
    fusion: cross-validated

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

# A mirrored or cropped clip of these keeps its label, so the recipes hold as they are written.
built_in_datasets: [demo, hmdb51, kinetics400, ucf101, ucf11, ucf50]

# How each paper splits its data.
protocols: {hdca: official, htb-resnest: kfold, dualstream: random}

# The papers' own models, with their top-1 by dataset where the text gives it.
published:
  hdca: {hmdb51: 78.6, ucf101: 94.0, kinetics400: 78.3}
  hdca-single-frame: {hmdb51: 74.8, kinetics400: 74.0}
  hdca-no-ccl: {hmdb51: 77.9, kinetics400: 77.4}
  hdca-no-icl: {hmdb51: 77.2, kinetics400: 75.9}
  hdca-4x16: {hmdb51: 76.1}
  hdca-16x64: {hmdb51: 78.9}
  hdca-no-contrast: {}
  hdca-alpha0.2: {}
  hdca-alpha0.6: {}
  hdca-alpha0.8: {}
  hdca-alpha1: {}
  hdca-beta0.2: {}
  hdca-beta0.4: {}
  hdca-beta0.8: {}
  hdca-beta1: {}
  hdca-alpha0.2-beta0.6: {}
  hdca-alpha0.6-beta0.6: {}
  hdca-alpha0.4-beta0.4: {}
  hdca-alpha0.4-beta0.8: {}
  hdca-fusion-average: {}
  hdca-fusion-weighted: {}
  hdca-fusion-max: {}
  hdca-fusion-concat: {}
  hdca-fusion-svm: {}
  hdca-fusion-conv3d: {}
  hdca-fusion-bilinear: {}
  htb-resnest: {ucf101: 97.5, hmdb51: 76.2}
  htb-resnest-no-htb: {}
  htb-resnest-no-sab: {}
  htb-resnest-plain: {}
  htb-resnest-unfactorised: {}
  htb-resnest-t3s5: {}
  htb-resnest-t5s3: {}
  htb-resnest-t5s5: {}
  htb-resnest-no-freeze: {}
  htb-resnest-freeze-blocks: {}
  dualstream: &weighted {ucf11: 96.88, ucf50: 96.86}
  dualstream-weighted: *weighted
  dualstream-late: {ucf11: 96.25, ucf50: 95.21}
  dualstream-concat: {ucf11: 97.81, ucf50: 95.51}
  dualstream-attention: {ucf11: 98.12, ucf50: 96.48}
  dualstream-gated: {ucf11: 97.81, ucf50: 95.36}
  dualstream-rgb: {ucf11: 95.94, ucf50: 95.81}
  dualstream-flow: {ucf11: 49.69, ucf50: 59.99}

# The papers' studies. One of the same name in params.yaml takes its place.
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
    about: HDCA, Figure 6a - alpha from 0 to 1 with beta at 0. The paper's best is 0.4.
    datasets: [hmdb51]
    models: [hdca-no-contrast]
    sweep: {options.alpha: [0, 0.2, 0.4, 0.6, 0.8, 1]}
    choose_best: false
    compare: first
  hdca-beta:
    about: HDCA, Figure 6b - beta from 0 to 1 with alpha at 0. The paper's best is 0.6.
    datasets: [hmdb51]
    models: [hdca-no-contrast]
    sweep: {options.beta: [0, 0.2, 0.4, 0.6, 0.8, 1]}
    choose_best: false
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
    models: [htb-resnest]
    sweep: {options.temporal_kernel: [3, 5], options.spatial_kernel: [3, 5]}
    choose_best: false
    compare: first
  htb-factorising:
    about: HTB-ResNeSt, Table 5 - separate kernels in time and space, against whole 3D ones.
    datasets: [ucf101, hmdb51]
    models: [htb-resnest, htb-resnest-unfactorised]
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
