# Blocks of trials as processes on this machine, to rehearse a cluster's run
cluster: local  # slurm or local; hydra/launcher sets it
jobs: 2  # the most shares that the trials are split into; each share is one job
cpus_per_task: 1  # cores of each job, which it fills with trials
timeout_min: 60  # a job's time limit; it then saves its trials, and is sent again
signal_delay_s: 30  # how long before that limit it starts to save
max_num_timeout: 3  # a share's trials fail once this many jobs in a row have made no progress on it
