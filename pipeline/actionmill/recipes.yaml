# The built-in models. An entry of the same name in params.yaml is laid over each.
models:
  hdca:
    network: hdca
    inputs:
      super_image: {frames: 8, size: 224}
      clip: {frames: 32, size: 224, seconds: 2.1333, crop: center}  # 64 frames at 30 fps
    train: {epochs: 200, lr: 0.01, batch_size: 32, warmup: 0.025}
    test: {clips: 10, crops: 3}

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
  dualstream-weighted: {base: dualstream}
  dualstream-late: {base: dualstream, options: {fusion: late}}
  dualstream-concat: {base: dualstream, options: {fusion: concat}}
  dualstream-attention: {base: dualstream, options: {fusion: attention}}
  dualstream-attention-map: {base: dualstream, options: {fusion: attention-map}}
  dualstream-gated: {base: dualstream, options: {fusion: gated}}
  dualstream-rgb: {base: dualstream, inputs: {flow: null}}
  dualstream-flow: {base: dualstream, inputs: {stills: null}, train: {epochs: 50, lr: 1e-3}}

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

# Top-1 as each paper claims it, by dataset.
published:
  hdca: {hmdb51: 78.6, ucf101: 94.0, kinetics400: 78.3}
  dualstream: &weighted {ucf11: 96.88, ucf50: 96.86}
  dualstream-weighted: *weighted
  dualstream-late: {ucf11: 96.25, ucf50: 95.21}
  dualstream-concat: {ucf11: 97.81, ucf50: 95.51}
  dualstream-attention: {ucf11: 98.12, ucf50: 96.48}
  dualstream-gated: {ucf11: 97.81, ucf50: 95.36}
  dualstream-rgb: {ucf11: 95.94, ucf50: 95.81}
  dualstream-flow: {ucf11: 49.69, ucf50: 59.99}
