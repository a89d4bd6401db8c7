"""From four APIs' saved answers and prices to a function that calls only those that a row needs.

The APIs, their answers and their prices are simulated, so this needs no network and no server.
"""

from collections import Counter
from functools import partial

import numpy as np

import qprune

PRICES = {"tiny": 0.1, "small": 0.5, "large": 4.0, "huge": 10.0}  # dollars for 1,000 calls
NOISE = {"tiny": 1.6, "small": 1.2, "large": 0.8, "huge": 0.6}

random = np.random.default_rng(0)
toxicity = random.normal(0, 3, 6000)
labels = np.where(toxicity + random.logistic(0, 0.5, len(toxicity)) > 0, "toxic", "fine")
answers = {api: 1 / (1 + np.exp(-random.normal(toxicity, noise))) for api, noise in NOISE.items()}
calls = Counter()


def call(api, messages):
    """Each message's probability of being toxic. Your own requests go here."""
    calls[api] += len(messages)
    return answers[api][messages]


# Once: ask every API about some labelled messages, and choose a policy for a budget.
labelled, new = np.split(np.arange(len(labels)), 2)
saved = {api: call(api, labelled) for api in PRICES}
result = qprune.select(
    saved,
    labels[labelled],
    positive_class="toxic",
    costs=PRICES,
    method="cascade",
    metric="accuracy",
    max_cost=2,
)
print("The answers and the prices are simulated.")
print(result.conclusion)
recipe = result.recipe()


def moderate(messages):
    """Each message's class. An API is called only on the messages that are still in doubt."""
    return recipe.predict({api: partial(call, api) for api in PRICES}, X=messages)


calls.clear()
accuracy = np.mean(moderate(new) == labels[new])
cost = sum(PRICES[api] * count for api, count in calls.items()) / len(new)
print(f"Calls for {len(new):,} new messages: {dict(calls)}")
print(f"cascade: accuracy {accuracy:.3f} at ${cost:.2f} for 1,000 messages")
for api, price in PRICES.items():
    alone = np.mean((answers[api][new] > 0.5) == (labels[new] == "toxic"))
    print(f"{api} alone: accuracy {alone:.3f} at ${price:.2f}")
