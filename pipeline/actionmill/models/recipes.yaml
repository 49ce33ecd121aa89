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
