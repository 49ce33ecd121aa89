# The built-in models. An entry of the same name in params.yaml is laid over each.
models:
  hdca:
    network: hdca
    inputs:
      super_image: {frames: 8, size: 224}
      clip: {frames: 32, size: 224, seconds: 2.1333}  # 64 frames at 30 fps
    train: {epochs: 200, lr: 0.01, batch_size: 32, warmup: 0.025}
    test: {clips: 10, crops: 3}

# Top-1 as each paper claims it, by dataset.
published:
  hdca: {hmdb51: 78.6, ucf101: 94.0, kinetics400: 78.3}
