tune:  # `rlbench tune` only; it ends at the first limit reached
  candidates: null  # settings to try; null: 48, or no limit if tune.seconds is set
  seconds: null  # time for the whole command; the first batch and the final evaluation run in any case
  batch: null  # candidates that train together; null: enough to fill the cores, a GPU or the jobs
  final_seeds: null  # fresh seeds for the final evaluation; null: 100, or as many as tune.seconds has room for; auto: until it is settled
