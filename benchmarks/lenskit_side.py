"""LensKit's side of a race, run by the Python of its own environment.

For each line of input, it fits on train.csv, and prints its NDCG@10 on test.csv.
"""

import sys

import pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.als import ImplicitMFScorer
from lenskit.data import ItemListCollection, from_interactions_df
from lenskit.metrics import NDCG, RunAnalysis

factors, regularization, confidence, iterations = map(float, sys.argv[1:])
train = from_interactions_df(pd.read_csv("train.csv"))
test = ItemListCollection.from_df(pd.read_csv("test.csv"), ["user_id"])
print("ready", flush=True)
for _ in sys.stdin:
    scorer = ImplicitMFScorer(
        embedding_size=int(factors),
        regularization=regularization,
        weight=confidence - 1,  # which it adds to the 1 that every cell has
        epochs=int(iterations),
    )
    pipeline = topn_pipeline(scorer)
    pipeline.train(train)
    lists = batch.recommend(pipeline, test.keys(), 10, n_jobs=1)
    print(RunAnalysis(NDCG(10)).measure(lists, test).list_metrics().mean().item(), flush=True)
