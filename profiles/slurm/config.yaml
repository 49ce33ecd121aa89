# snakemake --profile profiles/slurm reports/...
# GPUs and nodes follow runtime.devices in params.yaml. Times are in minutes.
# The memory of train and score follows the model and the GPUs, unless you set their mem_mb.
executor: slurm
jobs: 200
retries: 2                # each with more memory and time
slurm-requeue: true       # a pre-empted job goes back into the queue
latency-wait: 60

default-resources:
  # slurm_account: yours
  # slurm_partition: yours
  mem_mb: 2000 * attempt
  runtime: 120 * attempt

set-threads:              # with GPUs, cpus_per_gpu counts instead
  features: 8
  index: 4
  page: 4
  train: 8
  score: 8

set-resources:
  features:
    # slurm_partition: your GPU partition
    cpus_per_gpu: 8
    mem_mb: 8000 * attempt
  index:
    mem_mb: 8000 * attempt
  train:                  # near its time limit it saves, and goes on in a new turn
    # slurm_partition: your GPU partition
    cpus_per_gpu: 12
    runtime: 720
  score:
    # slurm_partition: your GPU partition
    cpus_per_gpu: 12
    runtime: 240 * attempt
  page:                   # Grad-CAM, on a CPU
    mem_mb: 16000 * attempt
