# Blocks of trials as a Slurm job array
defaults:
  - submitit_local
  - _self_
cluster: slurm
jobs: 10
signal_delay_s: 120
name: rlbench  # the jobs' name
partition: null  # sbatch's --partition
account: null  # sbatch's --account
qos: null  # sbatch's --qos
constraint: null  # sbatch's --constraint
exclude: null  # sbatch's --exclude
comment: null  # sbatch's --comment
gres: null  # sbatch's --gres
gpus_per_node: null  # GPUs of each job
mem_gb: null  # memory of each job; null: the partition's default
array_parallelism: 256  # the most jobs that run at once
setup: null  # shell lines to run first, such as ['module load cuda']
additional_parameters: {}  # any other sbatch flags, such as +hydra.launcher.additional_parameters.nice=10
