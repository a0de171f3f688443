"""A shop orders stock each morning, and sells what it can each day."""

actions = 6  # order 0 to 5 items
max_steps = 365


def states(capacity=10):
    return capacity + 1


def reset():
    return 0


def mask(stock, order, capacity):
    return stock + order <= capacity


def step(stock, order, rng, most_demand=4, price=4.0, cost=1.0, delivery=3.0, storage=0.2):
    stock += order
    sold = min(stock, rng.integers(most_demand + 1))
    profit = price * sold - cost * order - delivery * (order > 0) - storage * (stock - sold)
    return stock - sold, profit, False


def top_up(stock):
    """A rule of thumb, to compare with."""
    return max(0, 4 - stock)
