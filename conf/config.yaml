defaults:
  - _self_
  - algo: q_learning
  - reward: default
  - env: maze
  # Tuned values: first for the algorithm's family in this environment, then for the algorithm.
  - optional preset@_global_: ${env}/${algo/family}
  - optional preset: ${env}/${algo}
  - experiment: null

budget:  # the limits that you give replace the default ones; training ends at the first reached
  steps: 100000  # environment steps
  episodes: null  # finished episodes; for Atari, whole games
  seconds: null  # training time; results then depend on the machine's speed
  stop_at_return: null  # stop once an evaluation during training averages this return

eval:
  episodes: auto  # episodes in the final evaluation; auto: 100, or 10 for a task with no end; where the model is known, returns are exact instead
  every: auto  # interval between evaluations during training; auto: 20 evaluations; null: none
  unit: steps  # the unit of eval.every: steps, episodes or updates
  interim_episodes: auto  # episodes in each evaluation during training, at most eval.episodes; auto: 10, or 1 for a task with no end
  epsilon: 0.0  # the chance of a random action in evaluations
  exact: true  # false: play episodes even where the model is known
  keep: last  # the weights to keep and rank: last, or best in the evaluations during training
  threshold: null  # the return that counts as solved; null: the environment's, or within 5% of the optimum
  metric: eval_return  # what to rank by; interim_return and train_return reward quick learning; also eval_reward_per_step, env=fruit's eval_efficiency, and eval_KEY for a key of env.info, or -eval_KEY if less is better
  margin: auto  # the largest difference that counts as negligible: a number, or a share of the best score such as 2%; auto: 5%, but at most a fifth of the range seen

curves:
  whole_episodes: 300000  # training episodes that a trial stores one by one; later ones are merged into bins

terms: null  # an algorithm whose tuned values every algorithm takes, to compare them on equal terms
policy: null  # your own module:function, for algo=fixed to play
seed: 0  # the first seed
seeds: 1  # trials of each configuration; auto: as many as it takes to settle the question
device: auto  # auto, cpu, cuda or cuda:N
backend: auto  # for networks: auto, compiled or torch
threads: 1  # CPU threads inside one torch job; 2 speed up convolutions; more than 1 changes rounding
workers: null  # cores to use; null: all that the process may use
out: null  # the study's folder; null: a new one under outputs/

auto:  # seeds=auto gives up at the first limit reached
  max_seeds: 1000  # for each configuration
  min_seeds: 75  # for the configurations that a claim is about, so that rare failures show
  max_seconds: 3600  # for each command; a stage starts only if it should end in time; null: no limit

sweep:
  zip: []  # swept keys that move together and aren't crossed: [a,b], or several such lists
  sample: null  # train only this many of the combinations, drawn at random; null: all

checkpoint:
  every_seconds: 60  # interval between checkpoints; null: save only when stopped

mlflow:
  enabled: true  # false: write only the study's folder
  uri: null  # null: MLFLOW_TRACKING_URI if set, else outputs/mlflow.db
  experiment: rlbench  # the MLflow experiment's name
  name: null  # of the study's run; null: its folder's name
  note: null  # your own words, for that run's description
  tags: {}  # for every run, as in mlflow.tags.chapter=3
  per_seed: false  # true: also a run for each seed, under its configuration's
  intervals: false  # true: also curves that end in _low and _high, for the 95% intervals

claims: []  # statements for the report to judge; see docs/claims.md
claims_in_all: null  # correct the verdicts for this many claims, where several studies test one paper
readings: null  # what the claims' source leaves unsaid: for each choice, its options and their overrides
reading: {}  # in the command, to run only some options of a choice, as in reading.fit=batch
reproduce: null  # how `rlbench reproduce` runs this experiment

hydra:
  job:
    name: rlbench
  help:
    template: |
      usage: rlbench train [-m] [key=value ...]

      Trains every combination of the given values, on `seeds` seeds each.
        rlbench train env=taxi algo=sarsa
        rlbench train -m env=cartpole algo.gamma=0.9,0.99 seeds=30

      `rlbench list` shows the environments, algorithms, reward schemes and experiments.
      --cfg job prints the config; --config-dir DIR adds your own; --hydra-help lists more flags.

      $CONFIG
