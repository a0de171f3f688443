"""rliable's estimates and intervals, for the two matrices of scores that come on stdin."""

import json
import sys

import numpy as np
from rliable import library, metrics

question = json.load(sys.stdin)
first, second = (np.array(question[name]) for name in ("first", "second"))
found = {
    "iqm": library.get_interval_estimates({0: first}, metrics.aggregate_iqm, reps=5000),
    "improvement": library.get_interval_estimates(
        {0: (first, second)}, metrics.probability_of_improvement, reps=2000
    ),
    "profile": library.create_performance_profile({0: first}, question["at"], reps=5000),
}
print(json.dumps({name: [each[0].tolist() for each in pair] for name, pair in found.items()}))
